"""The package's exceptions. Their text is written for the user: the cause, and what to do."""


class SeparatorError(Exception):
    """Root of every error that the package raises on purpose."""


class InputError(SeparatorError, ValueError):
    """Audio or a stored model that cannot be used."""


class UsageError(SeparatorError, ValueError):
    """Options that are out of range or contradict each other."""


class OutputError(SeparatorError):
    """Results that cannot be written where they were asked for."""
