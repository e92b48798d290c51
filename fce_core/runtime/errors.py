"""The error that a user can act on."""


class FceError(Exception):
    """A failure whose message names the cause and the way out. It is shown with no traceback."""


class Unreachable(FceError):
    """A service did not answer. It may when asked again."""


class ConnectionLost(Unreachable):
    """The database went away in the middle of a transaction."""


def describe_error(error: BaseException) -> str:
    return str(error) if isinstance(error, FceError) else f"{type(error).__name__}: {error}"
