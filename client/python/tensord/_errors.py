"""One exception for each status code. The extension finds them here by name."""

from typing import ClassVar


class Error(Exception):
    """A failure that tensord reported. `code` is numbered as in gRPC and TensorFlow."""

    code: ClassVar[int]


class Cancelled(Error):
    """The call was ended early."""

    code = 1


class Unknown(Error):
    """A failure that no other code describes."""

    code = 2


class InvalidArgument(Error):
    """The request is wrong, whatever the daemon's state."""

    code = 3


class DeadlineExceeded(Error):
    """The timeout passed."""

    code = 4


class NotFound(Error):
    """No such handle, name or bundle."""

    code = 5


class AlreadyExists(Error):
    """The name belongs to something of another kind."""

    code = 6


class PermissionDenied(Error):
    """The daemon does not admit this user."""

    code = 7


class ResourceExhausted(Error):
    """A limit, such as that on memory, was reached."""

    code = 8


class FailedPrecondition(Error):
    """The object is not in the state that the call needs."""

    code = 9


class Aborted(Error):
    """Another writer came first."""

    code = 10


class OutOfRange(Error):
    """An index or a count is past its end."""

    code = 11


class Unimplemented(Error):
    """tensord does not support this."""

    code = 12


class Internal(Error):
    """A bug in tensord."""

    code = 13


class Unavailable(Error):
    """The session is closed, or its daemon cannot be reached."""

    code = 14


class DataLoss(Error):
    """Stored data is damaged."""

    code = 15


class Unauthenticated(Error):
    """The client's credentials were refused."""

    code = 16
