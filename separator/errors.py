"""The package's exceptions. Their text is written for the user: the cause, and what to do."""


class SeparatorError(Exception):
    """Root of every error that the package raises on purpose."""


class InputError(SeparatorError, ValueError):
    """Audio or a stored model that cannot be used."""


class UsageError(SeparatorError, ValueError):
    """Options that are out of range or contradict each other."""


class OutputError(SeparatorError):
    """Results that cannot be written where they were asked for."""


class Cancelled(SeparatorError):
    """Work that was stopped because its caller asked."""

    def __str__(self) -> str:
        return "the run was cancelled"
