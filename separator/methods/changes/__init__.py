"""Finding when a set-up changed during a take. See docs/methods/changes.md."""
