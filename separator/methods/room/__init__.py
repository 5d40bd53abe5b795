"""Sources that share microphones in a room. See docs/methods/room.md."""

from separator.methods.room.method import fit_room

__all__ = ["fit_room"]
