"""The base class of user-facing errors."""


class IdrError(Exception):
    """An error that the user can fix. The message names the cause and has no personal value or secret."""
