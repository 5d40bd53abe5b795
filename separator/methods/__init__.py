"""The separation algorithms."""
