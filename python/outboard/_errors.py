"""An exception for each status of the C API."""


class Error(Exception):
    """The base of all that Outboard raises."""


class ArgumentError(Error, ValueError):
    """The call was wrong, and the device is still usable."""


class OutOfMemoryError(Error, MemoryError):
    """The device, or this client's share of it, is full."""


class UnsupportedError(Error, NotImplementedError):
    """A valid request that this device or version cannot serve."""


class DeviceError(Error):
    """The device is missing or broken."""


class LinkError(Error, ConnectionError):
    """The server cannot be reached, no longer answers, or speaks another protocol."""


class ClosedError(Error, ValueError):
    """The device or model has been closed, or belongs to the parent of a forked process."""


_BY_STATUS: dict[int, type[Error]] = {
    1: ArgumentError,
    2: OutOfMemoryError,
    3: UnsupportedError,
    4: DeviceError,
    5: LinkError,
    6: LinkError,
    64: ClosedError,
}


def error_for(status: int, message: bytes) -> Error:
    return _BY_STATUS.get(status, Error)(message.decode(errors="replace"))
