"""Takes from disk to their output folders: planned, run on one machine or many, and published whole."""
