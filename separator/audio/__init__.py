"""Reading and writing audio, its metadata, and finding takes."""
