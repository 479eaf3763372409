"""Operations on arrays. Beside an Array, an operand may be a number or anything `array` takes."""

from collections.abc import Callable
from typing import Literal

from outboard import _array, _core
from outboard._array import Array, Axes, Operand
from outboard._errors import ArgumentError


def _first_array(*operands: object) -> Array:
    for operand in operands:
        if isinstance(operand, Array):
            return operand
    raise TypeError(f"an outboard.Array is needed, not {type(operands[0]).__name__}")


def _optional(beside: Array, operand: "Operand | None") -> _core.Handle | None:
    return None if operand is None else beside._operand(operand)


def _unary(name: str, operation: int) -> Callable[[Array], Array]:
    def function(x: Array, /) -> Array:
        return Array(_first_array(x)._device, _core.unary(operation, x._handle))

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"The {name} of each element."
    return function


def _binary(operation: int, left: Operand, right: Operand) -> Array:
    first = _first_array(left, right)
    handle = _core.binary(operation, first._operand(left), first._operand(right))
    return Array(first._device, handle)


# The numbers of outboard/array.h.
abs = _unary("abs", 1)
square = _unary("square", 2)
sqrt = _unary("sqrt", 3)
rsqrt = _unary("rsqrt", 4)
reciprocal = _unary("reciprocal", 5)
exp = _unary("exp", 6)
expm1 = _unary("expm1", 7)
log = _unary("log", 8)
log1p = _unary("log1p", 9)
sin = _unary("sin", 10)
cos = _unary("cos", 11)
tanh = _unary("tanh", 12)
erf = _unary("erf", 13)
floor = _unary("floor", 14)
ceil = _unary("ceil", 15)
trunc = _unary("trunc", 16)
round = _unary("round", 17)
relu = _unary("relu", 18)
_GELUS = {"none": _unary("gelu", 19), "tanh": _unary("gelu", 20)}
silu = _unary("silu", 21)
sigmoid = _unary("sigmoid", 22)
elu = _unary("elu", 23)
softplus = _unary("softplus", 24)
hardswish = _unary("hardswish", 25)


def gelu(x: Array, /, *, approximate: Literal["none", "tanh"] = "none") -> Array:
    if approximate not in _GELUS:
        raise ArgumentError(f"`approximate` is 'none' or 'tanh', not {approximate!r}")
    return _GELUS[approximate](x)


def maximum(left: Operand, right: Operand, /) -> Array:
    return _binary(_array.MAXIMUM, left, right)


def minimum(left: Operand, right: Operand, /) -> Array:
    return _binary(_array.MINIMUM, left, right)


def clip(x: Array, /, min: "Operand | None" = None, max: "Operand | None" = None) -> Array:
    raised = _first_array(x) if min is None else maximum(x, min)
    return raised if max is None else minimum(raised, max)


def sum(x: Array, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    return _first_array(x).sum(axis, keepdims=keepdims)


def mean(x: Array, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    return _first_array(x).mean(axis, keepdims=keepdims)


def max(x: Array, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    return _first_array(x).max(axis, keepdims=keepdims)


def min(x: Array, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    return _first_array(x).min(axis, keepdims=keepdims)


def argmax(x: Array, /, axis: int | None = None, *, keepdims: bool = False) -> Array:
    return _first_array(x).argmax(axis, keepdims=keepdims)


def argmin(x: Array, /, axis: int | None = None, *, keepdims: bool = False) -> Array:
    return _first_array(x).argmin(axis, keepdims=keepdims)


def softmax(x: Array, /, axis: int = -1) -> Array:
    """A row that is -inf throughout gives zeros."""
    return Array(_first_array(x)._device, _core.softmax(x._handle, axis))


def layer_norm(
    x: Array,
    /,
    weight: "Operand | None" = None,
    bias: "Operand | None" = None,
    *,
    eps: float = 1e-5,
) -> Array:
    """Along the last axis."""
    device = _first_array(x)._device
    return Array(device, _core.layer_norm(x._handle, _optional(x, weight), _optional(x, bias), eps))


def rms_norm(x: Array, /, weight: "Operand | None" = None, *, eps: float = 1e-6) -> Array:
    """Along the last axis."""
    return Array(_first_array(x)._device, _core.rms_norm(x._handle, _optional(x, weight), eps))


def matmul(left: Operand, right: Operand, /) -> Array:
    """As NumPy's. Two arrays of int8 give int32; with weights the result has the other's type."""
    first = _first_array(left, right)
    return Array(first._device, _core.matmul(first._operand(left), first._operand(right)))


def attention(
    query: Operand,
    key: Operand,
    value: Operand,
    /,
    mask: "Operand | None" = None,
    *,
    causal: bool = False,
    past: int = 0,
    scale: float | None = None,
) -> Array:
    """softmax(query @ key.T * scale + mask) @ value, without storing the scores.

    The shapes (..., H, T, D), (..., h, S, D) and (..., h, S, E) give (..., H, T, E), where h
    divides H. A mask of floats is added to the scores, and in one of bools False hides a key. If
    `causal`, query t sees the keys up to t + past. `scale` is 1 / sqrt(D) by default.
    """
    first = _first_array(query, key, value)
    q, k, v = first._operand(query), first._operand(key), first._operand(value)
    handle = _core.attention(q, k, v, _optional(first, mask), scale, bool(causal), past)
    return Array(first._device, handle)


def eval(*arrays: Array) -> None:
    """Queue the work that these arrays still need, as one graph, without waiting for it."""
    _core.evaluate([_first_array(array)._handle for array in arrays])
