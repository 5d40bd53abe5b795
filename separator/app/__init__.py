"""The app: a local server and its page, which parse, call `separator.service.workspace` and show."""
