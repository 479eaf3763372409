from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from numpy.typing import DTypeLike

from outboard import _core
from outboard._array import DLPACK_HOST, Array
from outboard._errors import ArgumentError, UnsupportedError
from outboard._resource import Resource
from outboard._types import TYPES, host_data, type_name

Priority = Literal["normal", "high"]

_KINDS = ("cpu", "cuda", "hip")
# DLPack's numbers for a kind of device, and for its default stream.
_DLPACK_TYPES = {"cpu": 1, "cuda": 2, "hip": 10}
_DLPACK_DEFAULT_STREAMS = {"cpu": None, "cuda": 1, "hip": 0}
_DLPACK_PINNED_TYPES = (3, 11)


@dataclass(frozen=True)
class DeviceProperties:
    name: str
    """What opens it: "cpu", "gpu:0" or a server's address."""
    description: str
    kind: str
    """One of "cpu", "cuda" and "hip"."""
    ordinal: int
    """The number of a local GPU in CUDA or HIP."""
    memory_bytes: int
    is_remote: bool


@dataclass(frozen=True)
class MemoryStatistics:
    """The first four are of one queue; the rest also count other queues and working memory."""

    in_use_bytes: int
    peak_bytes: int
    pooled_bytes: int
    """Kept for later arrays."""
    fragmentation: float
    """The share of the pooled bytes that lies outside their largest run."""
    device_used_bytes: int
    device_peak_bytes: int
    device_free_bytes: int
    device_total_bytes: int


def _properties(fields: tuple[bytes, bytes, int, int, int, bool]) -> DeviceProperties:
    name, description, kind, ordinal, memory_bytes, is_remote = fields
    texts = name.decode(errors="replace"), description.decode(errors="replace")
    return DeviceProperties(*texts, _KINDS[kind], ordinal, memory_bytes, is_remote)


def _place_of(data: Any) -> tuple[int, int]:
    if not hasattr(data, "__dlpack_device__"):
        return DLPACK_HOST
    kind, number = data.__dlpack_device__()
    return DLPACK_HOST if kind in _DLPACK_PINNED_TYPES else (int(kind), int(number))


class Device(Resource):
    """A device with one ordered queue. Get one from `outboard.device`."""

    properties: DeviceProperties

    def __init__(self, name: str | None = None, *, priority: Priority = "normal") -> None:
        if priority not in ("normal", "high"):
            raise ArgumentError(f"the priority is 'normal' or 'high', not {priority!r}")
        super().__init__(_core.device_open(name, priority == "high"), _core.device_close)
        self.properties = found = _properties(_core.device_properties(self._id))
        self._dlpack_device = (
            None if found.is_remote else (_DLPACK_TYPES[found.kind], found.ordinal)
        )

    def queue(self, *, priority: Priority = "normal") -> Device:
        """Open the same device again. The two queues' work may overlap."""
        return Device(self.properties.name, priority=priority)

    def array(self, data: Any, dtype: DTypeLike | None = None) -> Array:
        """Copy data from the host, or share a tensor that is on this GPU already.

        float64 becomes float32, int64 becomes int32, and bool becomes uint8.
        """
        name = None if dtype is None else type_name(dtype)
        if isinstance(data, Array):
            array = data.to(self)
        elif _place_of(data) == DLPACK_HOST:
            array = Array(self, _core.upload(self._id, *host_data(data, name), None))
        else:
            array = self.from_dlpack(data)
        return array if name is None or name == array.dtype else array.astype(name).eval()

    def from_dlpack(self, tensor: Any) -> Array:
        """Share a tensor that is on this device. It is read when a result needs it, not now."""
        if not hasattr(tensor, "__dlpack__"):
            raise TypeError(f"a {type(tensor).__name__} does not speak DLPack")
        if _place_of(tensor) != self._dlpack_device:
            raise UnsupportedError(
                f"{self.properties.name} cannot share a tensor on "
                f"{getattr(tensor, 'device', 'another device')}: give `array` a copy on the host"
            )
        stream = _DLPACK_DEFAULT_STREAMS[self.properties.kind]
        try:
            capsule = tensor.__dlpack__(stream=stream, max_version=(1, 0))
        except TypeError:  # Older producers know no versions.
            capsule = tensor.__dlpack__(stream=stream)
        return Array(self, _core.borrow(self._id, capsule))

    def weights(self, data: Any, type: DTypeLike = "float16") -> Array:
        """Upload a matrix (..., K, N) from the host for `x @ weights`, converted to `type`.

        K must be a multiple of 32 for a quantised type, and of 256 if its name ends in k.
        """
        if isinstance(data, Array):
            data = data.numpy()
        if _place_of(data) != DLPACK_HOST:
            raise UnsupportedError("weights are converted on the host: give a copy that is there")
        number = TYPES[type_name(type)]
        return Array(self, _core.upload(self._id, *host_data(data, "float32"), number))

    def synchronize(self) -> None:
        """Wait for the work that has been queued."""
        _core.device_synchronize(self._id)

    def memory(self) -> MemoryStatistics:
        return MemoryStatistics(*_core.device_memory(self._id))

    def trim(self) -> None:
        """Give pooled memory back to the device."""
        _core.device_trim(self._id)

    def __repr__(self) -> str:
        return f"<outboard.Device {self.properties.name}: {self.properties.description}>"


def device(name: str | None = None, *, priority: Priority = "normal") -> Device:
    """Open "auto", "cpu", "gpu", "gpu:N" or "HOST[:PORT]"; by default OUTBOARD_DEVICE, or auto."""
    return Device(name, priority=priority)


def devices() -> list[DeviceProperties]:
    """This machine's GPUs, then its CPU."""
    return [_properties(_core.device_describe(index)) for index in range(_core.device_count())]
