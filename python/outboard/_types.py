"""Element types, and bringing the host's data to one of them."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from outboard._errors import ArgumentError, UnsupportedError

# The numbers of outboard/array.h.
PLAIN_TYPES = {
    "float32": 0, "float16": 1, "bfloat16": 2,
    "int8": 3, "int16": 4, "int32": 5, "uint8": 7, "uint16": 8,
}  # fmt: skip
TYPES = PLAIN_TYPES | {
    "q4_0": 16, "q4_1": 17, "q5_0": 18, "q5_1": 19, "q8_0": 20,
    "q4_k": 21, "q5_k": 22, "q6_k": 23, "iq4_nl": 24, "q2_k": 25, "q3_k": 26,
}  # fmt: skip
_SHORT_NAMES = {"f32": "float32", "f16": "float16", "bf16": "bfloat16"}


def type_name(given: DTypeLike) -> str:
    if isinstance(given, str):
        name = _SHORT_NAMES.get(given.lower(), given.lower())
    elif str(given).startswith("torch."):
        name = str(given).removeprefix("torch.")
    else:
        name = np.dtype(given).name
    if name not in TYPES:
        raise ArgumentError(f"there is no type {name!r}: choose from {', '.join(TYPES)}")
    return name


class _TypeName(str):
    """Also equals NumPy's and PyTorch's ways to name the same type."""

    def __eq__(self, other: Any) -> bool:
        try:
            return str(self) == type_name(other)
        except (TypeError, ValueError):
            return False

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__


TYPE_NAMES: dict[int, str] = {number: _TypeName(name) for name, number in TYPES.items()}


def host_data(data: Any, wanted: str | None = None) -> tuple[object, bool]:
    """Return what the binding can read, and whether its 16-bit integers stand for bfloat16."""
    if not isinstance(data, np.ndarray) and hasattr(data, "__dlpack__"):
        if "bfloat16" in str(getattr(data, "dtype", "")):  # NumPy would refuse it.
            return data.__dlpack__(), False
        data = np.from_dlpack(data)
    values = np.asarray(data)
    if values.dtype.name == "bfloat16":
        return np.require(values.view(np.uint16), requirements="A"), True
    if values.dtype.kind not in "biuf":
        raise UnsupportedError(f"an array holds real numbers, not {values.dtype}")
    name = values.dtype.name
    if name not in PLAIN_TYPES and values.dtype.kind == "f" and wanted and "int" in wanted:
        limits = np.iinfo(wanted)  # Through float32 they would be rounded first.
        values, name = np.clip(np.nan_to_num(values), limits.min, limits.max), wanted
    elif name not in PLAIN_TYPES:
        name = _nearest_type(values, wanted)
    with np.errstate(over="ignore"):
        return np.require(values, name, requirements="A"), False


def _nearest_type(values: np.ndarray[Any, Any], wanted: str | None) -> str:
    if values.dtype.kind == "b":
        return "uint8"
    if wanted == "float16":  # Through float32 it would be rounded twice.
        return wanted
    if values.dtype.kind == "f" or wanted in ("float32", "bfloat16"):
        return "float32"
    limits = np.iinfo(np.int32)
    if values.size > 0 and (values.min() < limits.min or values.max() > limits.max):
        raise ArgumentError("these integers do not fit int32, the widest type that arrays have")
    return "int32"
