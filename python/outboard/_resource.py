"""What devices and models have in common: a handle that is closed once, at exit at the latest."""

import contextlib
import weakref
from collections.abc import Callable
from typing import NoReturn, TypeVar

from outboard._errors import ClosedError

_Self = TypeVar("_Self", bound="Resource")


def _close(close: Callable[[int], None], handle: int) -> None:
    with contextlib.suppress(ClosedError):  # After a fork it is the parent's.
        close(handle)


class Resource:
    def __init__(self, handle: int, close: Callable[[int], None]) -> None:
        self._id = handle
        # A server would otherwise keep a vanished client's memory, in case it comes back.
        self._finalizer = weakref.finalize(self, _close, close, handle)

    def close(self) -> None:
        """Free its memory now. Any later use raises ClosedError."""
        self._finalizer()

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} cannot be copied or pickled: open another")
