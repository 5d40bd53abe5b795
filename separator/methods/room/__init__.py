"""Sources that share microphones in a room. See docs/methods/room.md."""
