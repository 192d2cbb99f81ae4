"""The package's exceptions. The message of each is what the `framelake` program would print."""


class Error(Exception):
    """A failure that the user can act on."""


class QueryError(Error):
    """A query or a label's expression is wrong, or has failed."""


class InputError(Error):
    """Frames, labels, a model or settings were refused."""


class NotFoundError(Error, LookupError):
    """No video matches a condition, or a frame has no mask."""


class StoreError(Error):
    """The lake's folder or bucket could not be read or written."""


class DeviceError(Error):
    """ONNX Runtime or the GPU has failed."""


class ConflictError(Error):
    """Another writer has changed the same thing meanwhile."""
