from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from outboard import _core
from outboard._errors import UnsupportedError
from outboard._types import PLAIN_TYPES, TYPE_NAMES, TYPES, type_name

if TYPE_CHECKING:
    from outboard._device import Device

Operand: TypeAlias = "Array | ArrayLike"
Axes: TypeAlias = "int | Sequence[int] | None"

# The numbers of outboard/array.h.
ADD, SUBTRACT, MULTIPLY, DIVIDE, POWER, MAXIMUM, MINIMUM = range(7)
_SUM, _MEAN, _MAX, _MIN, _ARGMAX, _ARGMIN = range(6)
_NEGATIVE, _ABS = range(2)

DLPACK_HOST = (1, 0)


def _operator(operation: int) -> Callable[[Array, Operand], Array]:
    def method(self: Array, other: Operand) -> Array:
        return Array(self._device, _core.binary(operation, self._handle, self._operand(other)))

    return method


def _reflected(operation: int) -> Callable[[Array, Operand], Array]:
    def method(self: Array, other: Operand) -> Array:
        return Array(self._device, _core.binary(operation, self._operand(other), self._handle))

    return method


def _spread(arguments: tuple[int | Sequence[int], ...]) -> Any:
    """NumPy takes both f(2, 3) and f((2, 3))."""
    is_one_sequence = len(arguments) == 1 and not isinstance(arguments[0], numbers.Integral)
    return arguments[0] if is_one_sequence else arguments


class Array:
    """Numbers on a device. An array never changes, and is computed only when it is needed.

    Arrays come from a Device and from operations; do not call this class.
    """

    __slots__ = ("__weakref__", "_device", "_handle")
    __array_ufunc__ = None  # So that NumPy's operators give way to ours.

    def __init__(self, device: Device, handle: _core.Handle) -> None:
        self._device = device
        self._handle = handle

    @property
    def device(self) -> Device:
        return self._device

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(_core.layout(self._handle)[1])

    @property
    def dtype(self) -> str:
        """Such as "float32", "bfloat16", "int8" or "q4_k"."""
        return TYPE_NAMES[_core.layout(self._handle)[0]]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def eval(self) -> Array:
        """Queue the work that this array still needs, without waiting for it."""
        _core.evaluate([self._handle])
        return self

    def numpy(self) -> NDArray[Any]:
        """Wait for a copy on the host. The types that NumPy lacks become float32, without loss."""
        name = self.dtype
        if name == "bfloat16":
            bits = self._download("uint16").astype(np.uint32)
            bits <<= 16
            return bits.view(np.float32)
        return self._download(name) if name in PLAIN_TYPES else self.astype("float32").numpy()

    def item(self) -> Any:
        """The only element, as a Python number."""
        return self.numpy().item()

    def to(self, device: Device) -> Array:
        """The same elements in another queue. Two queues on one local device share them."""
        return Array(device, _core.to_device(self._handle, device._id))

    def astype(self, dtype: DTypeLike) -> Array:
        """To an integer type, this rounds toward zero and saturates, and NaN gives 0."""
        return Array(self._device, _core.cast(self._handle, TYPES[type_name(dtype)]))

    def copy(self) -> Array:
        """With memory of its own, whereas `reshape`, `transpose` and `astype` may give views."""
        return Array(self._device, _core.copy(self._handle))

    def reshape(self, *shape: int | Sequence[int]) -> Array:
        return Array(self._device, _core.reshape(self._handle, _spread(shape)))

    def transpose(self, *axes: int | Sequence[int]) -> Array:
        order = _spread(axes) if axes else range(self.ndim - 1, -1, -1)
        return Array(self._device, _core.transpose(self._handle, order))

    @property
    def T(self) -> Array:  # noqa: N802
        return self.transpose()

    def sum(self, axis: Axes = None, *, keepdims: bool = False, **unset: None) -> Array:
        return self._reduce(_SUM, axis, keepdims, unset)

    def mean(self, axis: Axes = None, *, keepdims: bool = False, **unset: None) -> Array:
        return self._reduce(_MEAN, axis, keepdims, unset)

    def max(self, axis: Axes = None, *, keepdims: bool = False, **unset: None) -> Array:
        return self._reduce(_MAX, axis, keepdims, unset)

    def min(self, axis: Axes = None, *, keepdims: bool = False, **unset: None) -> Array:
        return self._reduce(_MIN, axis, keepdims, unset)

    def argmax(self, axis: int | None = None, *, keepdims: bool = False, **unset: None) -> Array:
        return self._reduce(_ARGMAX, axis, keepdims, unset)

    def argmin(self, axis: int | None = None, *, keepdims: bool = False, **unset: None) -> Array:
        return self._reduce(_ARGMIN, axis, keepdims, unset)

    __add__, __radd__ = _operator(ADD), _reflected(ADD)
    __sub__, __rsub__ = _operator(SUBTRACT), _reflected(SUBTRACT)
    __mul__, __rmul__ = _operator(MULTIPLY), _reflected(MULTIPLY)
    __truediv__, __rtruediv__ = _operator(DIVIDE), _reflected(DIVIDE)
    __pow__, __rpow__ = _operator(POWER), _reflected(POWER)

    def __matmul__(self, other: Operand) -> Array:
        return Array(self._device, _core.matmul(self._handle, self._operand(other)))

    def __rmatmul__(self, other: Operand) -> Array:
        return Array(self._device, _core.matmul(self._operand(other), self._handle))

    def __neg__(self) -> Array:
        return Array(self._device, _core.unary(_NEGATIVE, self._handle))

    def __abs__(self) -> Array:
        return Array(self._device, _core.unary(_ABS, self._handle))

    def __eq__(self, other: object) -> NoReturn:
        raise TypeError("arrays cannot be compared on the device: use .numpy()")

    __hash__ = object.__hash__

    def __bool__(self) -> bool:
        return bool(self.numpy())

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __len__(self) -> int:
        if not (shape := self.shape):
            raise TypeError("an array without dimensions has no length")
        return shape[0]

    def __repr__(self) -> str:
        return f"<outboard.Array {self.dtype}{list(self.shape)} on {self._device.properties.name}>"

    def __format__(self, specification: str) -> str:
        return format(self.item(), specification) if specification else repr(self)

    def __reduce__(self) -> NoReturn:
        raise TypeError("an Array cannot be copied or pickled: use .numpy()")

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("NumPy gets a copy of an Array: to share memory, use from_dlpack")
        return np.asarray(self.numpy(), dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._device._dlpack_device or DLPACK_HOST

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """Share the elements. From a server, or if the host is asked for, they are copied."""
        if self.dtype not in PLAIN_TYPES:
            raise BufferError(f"DLPack has no type for {self.dtype}: use astype first")
        own = self._device._dlpack_device
        wanted = tuple(dl_device or self.__dlpack_device__())
        number, shape, strides = _core.layout(self._handle)
        if wanted == own and not copy:
            address = _core.lend(self._handle, stream or 0)
            # Before version 1, DLPack could not say that a tensor is read-only.
            is_versioned = max_version is not None and max_version[0] >= 1
            export = _core.read_only_exporter if is_versioned else _core.exporter
            exporter = export(self, address, number, shape, strides, *own)
        elif wanted == DLPACK_HOST and copy is not False:
            host = self._download("uint16" if self.dtype == "bfloat16" else self.dtype)
            strides = [stride // host.itemsize for stride in host.strides]
            exporter = _core.exporter(host, host.ctypes.data, number, shape, strides, *DLPACK_HOST)
        else:
            raise BufferError(f"{self!r} can be shared where it is, or copied to the host")
        return exporter.__dlpack__(max_version=max_version)

    def _download(self, name: str) -> NDArray[Any]:
        host = np.empty(self.shape, name)
        _core.download(self._handle, host)
        return host

    def _reduce(self, reduction: int, axis: Axes, keepdims: bool, unset: dict[str, None]) -> Array:
        # np.sum(x) and its like call these methods, with `out=None` and `dtype=None`.
        for name, value in unset.items():
            if name not in ("dtype", "out") or value is not None:
                raise TypeError(f"a reduction on the device takes no `{name}`")
        axes: Any = [axis] if isinstance(axis, numbers.Integral) else axis
        return Array(self._device, _core.reduce(reduction, self._handle, axes, bool(keepdims)))

    def _operand(self, other: Operand) -> _core.Handle:
        if isinstance(other, Array):
            return other._handle
        if isinstance(other, int | np.integer | np.bool_):
            if "int" in self.dtype:  # NumPy's result would be integers, and float32 may round them.
                raise UnsupportedError(f"there is no arithmetic on {self.dtype}: use astype first")
            other = float(other)
        if isinstance(other, float | np.floating):
            return _core.scalar(self._device._id, float(other))
        return self._device.array(other)._handle
