"""Random operands, and how close a result must be to the same sum in float64."""

import math
import sys

import ml_dtypes
import numpy as np
from harness import BUILD, DEVICE, run
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

DTYPES = {"float32": np.float32, "float16": np.float16, "bfloat16": ml_dtypes.bfloat16}
# One rounding to 16 bits, or the error of a few operations in 32.
TOLERANCES = {"float32": 2e-6, "float16": 2**-10, "bfloat16": 2**-7}
TINY = {"float32": 1e-37, "float16": 2**-24, "bfloat16": 1e-37}

float_types = st.sampled_from(list(DTYPES))
seeds = st.integers(0, 2**32 - 1)
SPECIALS = [np.nan, np.inf, -np.inf, 0.0, -0.0, 0.5, 2.5, -1.0]


def shapes(min_dims=0, max_dims=6, min_side=0):
    """Either many short sides, or a few that are long enough for the vectorised kernels."""
    long_sides = st.lists(
        st.sampled_from([1, 3, 8, 33, 64]), min_size=max(min_dims, 1), max_size=max(min_dims, 3)
    )
    short = {"min_dims": min_dims, "max_dims": max_dims, "max_side": 4}
    with_empty = hnp.array_shapes(min_side=min_side, **short)
    return hnp.array_shapes(min_side=2, **short) | long_sides.map(tuple) | with_empty


@st.composite
def operands(draw, device, shape, dtype, specials=False):
    """An array on the device, perhaps as a transposed view, and its values as float64."""
    random = np.random.default_rng(draw(seeds))
    if dtype == "int8":
        values = np.asarray(random.integers(-128, 128, shape), np.int8)
    else:
        values = np.asarray(random.standard_normal(shape))
        if specials and draw(st.booleans()):
            values = np.where(random.random(shape) < 0.2, random.choice(SPECIALS, shape), values)
        values = values.astype(DTYPES[dtype])
    axes = list(range(len(shape)))
    order = draw(st.just(axes) | st.permutations(axes))
    array = device.array(values.transpose(order)).transpose(np.argsort(order).tolist())
    return array, values.astype(np.float64)


def assert_close(array, expected, dtype, magnitude=0.0, tolerance=None):
    """`magnitude` is that of the terms, where they may cancel."""
    expected = np.asarray(expected, np.float64)
    assert (array.shape, array.dtype) == (expected.shape, dtype)
    actual = array.numpy().astype(np.float64)
    with np.errstate(all="ignore"):
        bound = (tolerance or TOLERANCES[dtype]) * (np.abs(expected) + magnitude) + TINY[dtype]
        rounded = expected.astype(DTYPES[dtype]).astype(np.float64)
        good = (np.abs(actual - expected) <= bound) & np.isfinite(expected) | (actual == rounded)
    good |= np.isnan(actual) & np.isnan(expected)
    assert good.all(), f"at {np.argwhere(~good)[0]}: {actual[~good][0]}, not {expected[~good][0]}"


erf = np.vectorize(math.erf, otypes=[float])


def softmax(x, axis=-1):
    weights = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    return weights / weights.sum(axis, keepdims=True)


def run_python(source, check=True, **variables):
    """In an interpreter of its own, with `ob`, `np` and `NAME`, the device under test."""
    start = f"import numpy as np, outboard as ob\nNAME = {DEVICE!r}\n"
    command = [sys.executable, "-c", start + source]
    return run(command, check, PYTHONPATH=str(BUILD / "python"), **variables)
