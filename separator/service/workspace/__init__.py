"""What the app works on: the open takes, the user's choices for each, their sound, and their runs."""
