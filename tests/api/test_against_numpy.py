"""Every operation gives what NumPy gives in float64, on this machine and through a server."""

import operator

import numpy as np
import outboard as ob
import pytest
from array_cases import (
    DTYPES,
    TOLERANCES,
    assert_close,
    erf,
    float_types,
    operands,
    seeds,
    shapes,
    softmax,
)
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


SAME_NAMES = "abs square sqrt reciprocal exp expm1 log log1p sin cos tanh floor ceil trunc round"
UNARY = [(getattr(ob, name), getattr(np, name)) for name in SAME_NAMES.split()] + [
    (operator.neg, operator.neg),
    (abs, abs),
    (ob.rsqrt, lambda x: 1 / np.sqrt(x)),
    (ob.erf, erf),
    (ob.relu, lambda x: np.maximum(x, 0)),
    (ob.gelu, lambda x: x * (1 + erf(x / np.sqrt(2))) / 2),
    (
        lambda x: ob.gelu(x, approximate="tanh"),
        lambda x: x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))) / 2,
    ),
    (ob.silu, lambda x: x * sigmoid(x)),
    (ob.sigmoid, sigmoid),
    (ob.elu, lambda x: np.where(x > 0, x, np.expm1(x))),
    (ob.softplus, lambda x: np.logaddexp(x, 0)),
    (ob.hardswish, lambda x: x * np.clip(x + 3, 0, 6) / 6),
    (lambda x: ob.clip(x, -0.5, 1), lambda x: np.clip(x, -0.5, 1)),
]
ARITHMETIC = [operator.add, operator.sub, operator.mul, operator.truediv]
BINARY = [(function, function) for function in ARITHMETIC] + [
    (operator.pow, np.float_power),  # NumPy's ** takes a square root for 0.5, even of -inf.
    (ob.maximum, np.maximum),
    (ob.minimum, np.minimum),
]


def broadcasting(**settings):
    return hnp.mutually_broadcastable_shapes(max_dims=6, max_side=4, **settings)


@given(st.data(), shapes(), float_types)
def test_functions_of_each_element(device, data, shape, dtype):
    x, values = data.draw(operands(device, shape[:2] if 64 in shape else shape, dtype, True))
    for ours, theirs in UNARY:
        assert_close(ours(x), theirs(values), dtype, magnitude=2e-6 / TOLERANCES[dtype])


@given(st.data(), broadcasting(num_shapes=2) | broadcasting(num_shapes=2, min_side=0))
def test_arithmetic_broadcasts_and_promotes(device, data, pair):
    types = data.draw(float_types), data.draw(float_types)
    left, a = data.draw(operands(device, pair.input_shapes[0], types[0], specials=True))
    right, b = data.draw(operands(device, pair.input_shapes[1], types[1], specials=True))
    for ours, theirs in BINARY:
        assert_close(ours(left, right), theirs(a, b), types[0] if len({*types}) == 1 else "float32")


@given(st.data(), shapes(), float_types, st.sampled_from([0, 1, 2, 3, -0.25, 1.5, np.inf, np.nan]))
def test_a_number_takes_the_type_of_the_array(device, data, shape, dtype, number):
    x, values = data.draw(operands(device, shape, dtype, specials=True))
    for ours, theirs in BINARY:
        assert_close(ours(x, number), theirs(values, number), dtype)
        assert_close(ours(number, x), theirs(number, values), dtype)


def test_float32_arithmetic_has_numpys_bits(device):
    values = np.append(np.arange(-300, 300), -0.0).astype(np.float32)
    for function in ARITHMETIC:
        for number in (3, 0.1, 4):
            expected = function(values, np.float32(number))
            assert function(device.array(values), number).numpy().tobytes() == expected.tobytes()


@given(st.data(), shapes(), float_types, st.booleans())
def test_reductions(device, data, shape, dtype, keepdims):
    x, values = data.draw(operands(device, shape, dtype, specials=True))
    single = st.integers(-len(shape), len(shape) - 1) if shape else st.none()
    axis = data.draw(st.none() | single | hnp.valid_tuple_axes(len(shape)))
    finite = np.where(np.isfinite(values), np.abs(values), 0)
    for name in ("sum", "mean", "max", "min", "argmax", "argmin"):
        ours, theirs = getattr(ob, name), getattr(np, name)
        if name.startswith("arg") and isinstance(axis, tuple):
            continue
        try:
            expected = theirs(values, axis, keepdims=keepdims)
        except ValueError:
            with pytest.raises(ob.ArgumentError, match="no elements"):
                ours(x, axis, keepdims=keepdims)
            continue
        result = ours(x, axis, keepdims=keepdims)
        if name in ("sum", "mean"):
            terms = theirs(finite, axis, keepdims=keepdims) * 2e-6 / TOLERANCES[dtype]
            assert_close(result, expected, dtype, magnitude=terms)
        else:
            assert result.dtype == ("int32" if name.startswith("arg") else dtype)
            assert result.shape == np.shape(expected)
            np.testing.assert_array_equal(result.numpy(), expected)


@given(st.data(), shapes(min_dims=1), float_types)
def test_softmax(device, data, shape, dtype):
    x, values = data.draw(operands(device, shape, dtype))
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    assert_close(ob.softmax(x, axis), softmax(values, axis), dtype)


@given(st.data(), shapes(min_dims=1), float_types, st.booleans(), st.booleans())
def test_norms(device, data, shape, dtype, weighted, biased):
    x, values = data.draw(operands(device, shape, dtype))
    vectors = operands(device, shape[-1:], data.draw(st.sampled_from([dtype, "float32"])))
    weight, factors = data.draw(vectors) if weighted else (None, 1)
    bias, offsets = data.draw(vectors) if biased else (None, 0)

    def normalised(rows):
        return rows / np.sqrt(np.mean(rows**2, -1, keepdims=True) + 0.01) * factors

    centred = values - values.mean(-1, keepdims=True)
    magnitude = 2e-5 / TOLERANCES[dtype]
    result = ob.layer_norm(x, weight, bias, eps=0.01)
    assert_close(result, normalised(centred) + offsets, dtype, magnitude)
    assert_close(ob.rms_norm(x, weight, eps=0.01), normalised(values), dtype, magnitude)


def product_shapes(**settings):
    return hnp.mutually_broadcastable_shapes(signature=np.matmul.signature, **settings)


@given(
    st.data(),
    product_shapes(max_dims=4, max_side=3)
    | product_shapes(max_dims=1, max_side=40)
    | product_shapes(max_dims=2, min_side=0, max_side=2),
    st.sampled_from([*DTYPES, "int8"]),
)
def test_matmul(device, data, pair, dtype):
    other = dtype if dtype == "int8" else data.draw(st.just(dtype) | float_types)
    left, a = data.draw(operands(device, pair.input_shapes[0], dtype))
    right, b = data.draw(operands(device, pair.input_shapes[1], other))
    product = left @ right
    if dtype == "int8":
        assert (product.dtype, product.shape) == ("int32", pair.result_shape)
        np.testing.assert_array_equal(product.numpy(), a @ b)
        return
    dtype = dtype if dtype == other else "float32"
    assert_close(product, a @ b, dtype, magnitude=np.abs(a) @ np.abs(b) * 2e-6 / TOLERANCES[dtype])


# The error that each type may add to normal numbers, as a share of their size.
LOSSES = {
    "float32": 0, "float16": 3e-4, "bfloat16": 2e-3, "q8_0": 0.006, "q6_k": 0.019, "q5_k": 0.037,
    "q5_1": 0.04, "q5_0": 0.045, "q4_k": 0.073, "iq4_nl": 0.085, "q4_1": 0.081, "q4_0": 0.09,
    "q3_k": 0.153, "q2_k": 0.3,
}  # fmt: skip


@pytest.mark.parametrize("stored", LOSSES)
def test_weights_lose_little_and_multiply_as_they_read(device, stored):
    random = np.random.default_rng(0)
    values = random.standard_normal((2, 512, 48), np.float32)
    batch, single = device.weights(values, type=stored), device.weights(values[0], type=stored)
    assert (batch.shape, batch.dtype) == (values.shape, stored)
    read = batch.numpy().astype(np.float64)
    assert np.linalg.norm(read - values) <= LOSSES[stored] * np.linalg.norm(values)
    for shape, dtype in [((512,), "float32"), ((2, 40, 512), "float32"), ((3, 512), "bfloat16")]:
        inputs = random.standard_normal(shape).astype(DTYPES[dtype])
        x, inputs = device.array(inputs), inputs.astype(np.float64)
        # The kernels round x to 8 bits: 0.6% of a typical result, whose size is sqrt(512).
        limits = {"dtype": dtype, "magnitude": np.sqrt(512), "tolerance": 0.03}
        assert_close(x @ single, inputs @ read[0], **limits)
        assert_close(x @ batch, inputs @ read, **limits)
        if len(shape) == 2:
            assert_close(single.T @ x.T, read[0].T @ inputs.T, **limits)
    np.testing.assert_array_equal((single.T * 1).numpy(), read[0].T)


@given(st.data(), float_types, st.sampled_from([None, "bool", "float"]), st.booleans(), seeds)
def test_attention(device, data, dtype, mask_kind, causal, seed):
    def choose(*options):
        return data.draw(st.sampled_from(options))

    batch, heads, group = choose((), (2,), (2, 1, 3)), choose(1, 2), choose(1, 3)
    queries, keys, size = choose(1, 5, 70), choose(1, 7, 130), choose(3, 64, 128)
    key_batch = choose(batch, (1,) * len(batch))
    query, q = data.draw(operands(device, (*batch, heads * group, queries, size), dtype))
    key, k = data.draw(operands(device, (*key_batch, heads, keys, size), dtype))
    value, v = data.draw(operands(device, (*key_batch, heads, keys, choose(size, 8)), dtype))
    scale, past = choose(None, 0.05), choose(0, 3) if causal else 0

    scores = q @ np.repeat(k, group, -3).swapaxes(-1, -2) * (scale or size**-0.5)
    mask = None
    if mask_kind:
        shape = [choose(side, 1) for side in scores.shape[choose(0, -2, -1) :]]
        mask = np.random.default_rng(seed).standard_normal(shape).astype(np.float16)
    if mask_kind == "bool":
        mask = mask > 0
        mask[..., 0] = True
    if mask_kind:
        scores = scores + (np.where(mask, 0, -np.inf) if mask_kind == "bool" else mask)
    if causal:
        scores = np.where(np.tri(queries, keys, past), scores, -np.inf)
    result = ob.attention(query, key, value, mask, causal=causal, past=past, scale=scale)
    expected = softmax(scores) @ np.repeat(v, group, -3)
    assert_close(result, expected, dtype, magnitude=4)


@given(st.data(), shapes(), float_types)
def test_reshape_and_transpose(device, data, shape, dtype):
    x, values = data.draw(operands(device, shape, dtype, specials=True))
    order = data.draw(st.permutations(range(len(shape))))
    target = data.draw(st.permutations([*shape, 1]))
    if values.size:
        target[0] = -1
    expected = values.transpose(order).reshape(target).T
    np.testing.assert_array_equal(x.transpose(order).reshape(target).T.numpy(), expected)
    assert (x.shape, x.ndim, x.size) == (values.shape, values.ndim, values.size)


PLAIN = [*DTYPES, "int8", "uint8", "int16", "uint16", "int32"]


@pytest.mark.parametrize("source", PLAIN)
def test_casts_round_toward_zero_and_saturate(device, source):
    values = np.array([0, 1, 2.5, 3.75, 100, 127]).astype(DTYPES.get(source, source))
    for target in PLAIN:
        result = device.array(values).astype(target)
        assert result.dtype == target
        expected = values.astype(np.float32).astype(DTYPES.get(target, target))
        np.testing.assert_array_equal(result.numpy(), expected.astype(np.float32))
    wild = device.array([-1.75, -1e9, 1e9, np.nan])
    assert wild.astype(np.int8).numpy().tolist() == [-1, -128, 127, 0]


def test_a_cast_within_a_chain_rounds(device):
    x = (device.array([1.0]) + 2**-12).astype("float16").astype("float32") * 2
    assert x.item() == 2


WHOLE = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        (WHOLE[:, ::-1, 1::2], "float32"),
        (np.asfortranarray(WHOLE), "float32"),
        (np.broadcast_to(WHOLE[0, 0], (5, 4)), "float32"),
        (WHOLE.astype(">f4"), "float32"),
        (np.frombuffer(b"." + WHOLE.tobytes(), np.float32, offset=1), "float32"),
        (WHOLE.astype(np.float64), "float32"),
        (WHOLE.astype(DTYPES["bfloat16"]).T, "bfloat16"),
        (WHOLE > 5, "uint8"),
        ([[1, 2], [3, 4]], "int32"),
        (2.5, "float32"),
        (np.float16(2.5), "float16"),
        (np.zeros((3, 0, 2)), "float32"),
    ],
)
def test_any_host_data_is_copied(device, data, dtype):
    array = device.array(data)
    assert (array.dtype, array.shape) == (dtype, np.shape(data))
    np.testing.assert_array_equal(np.asarray(array), np.asarray(data, np.float32))


def test_the_first_example_of_the_manual(device):
    random = np.random.default_rng(1)
    x, weights = random.standard_normal((4, 256)), random.standard_normal((256, 64)) / 16
    bias = random.standard_normal(64)
    w = device.weights(weights, type="q4_k")
    y = ob.gelu(ob.matmul(device.array(x), w) + bias).numpy()
    exact = x @ weights + bias
    np.testing.assert_allclose(y, exact * (1 + erf(exact / np.sqrt(2))) / 2, atol=0.3)
    assert isinstance(bias + device.array(x) @ w, ob.Array)


def test_integers_and_bools_beside_floats(device):
    x = device.array([1.0, 2.0, 3.0], "float16")
    for result, expected, dtype in [
        (x + np.arange(3), [1, 3, 5], "float16"),
        (np.array([True, False, True]) * x, [1, 0, 3], "float16"),
        (x * np.True_, [1, 2, 3], "float16"),
        (x @ [1, 2, 3], 14, "float16"),
        (device.array([1, 2, 100_000]) * 0.5, [0.5, 1, 50_000], "float32"),
    ]:
        assert (result.numpy().tolist(), result.dtype) == (expected, dtype)


def test_float64_becomes_integers_without_a_detour(local):
    values = [16777217.0, 0.999999999, -123456789.5, 1e300, np.nan]
    assert local.array(values, "int32").numpy().tolist() == [16777217, 0, -123456789, 2**31 - 1, 0]


def test_numpys_habits_work(local):
    x = local.array([1.0, 2.0, 6.0])
    assert [float(f(x)) for f in (np.sum, np.mean, np.max, np.argmin)] == [9, 3, 6, 0]
    assert f"{x.sum():.2f}" == "9.00"
    assert x.dtype == np.float32
    assert x.dtype != np.float16
