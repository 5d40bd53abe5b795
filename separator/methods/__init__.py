"""The separation methods, and the choice among them."""
