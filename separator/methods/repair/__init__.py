"""Finding clicks, clipping and mains hum. See docs/methods/repairs.md."""
