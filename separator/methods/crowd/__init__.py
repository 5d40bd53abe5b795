"""Separation of more sources than microphones, and of sources that move. See docs/methods/crowd.md."""
