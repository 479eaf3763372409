"""On a GPU, beside PyTorch in the same process, with tensors shared through DLPack."""

import numpy as np
import outboard as ob
import pytest
from array_cases import TOLERANCES, assert_close, float_types, seeds
from hypothesis import given
from hypothesis import strategies as st

try:
    import torch
    import torch.nn.functional as functional
except ImportError:
    torch = None

pytestmark = pytest.mark.skipif(
    torch is None or not torch.cuda.is_available(), reason="it needs PyTorch and a GPU"
)
sides = st.sampled_from([1, 7, 64, 200, 1024])


@pytest.fixture(scope="module")
def gpu():
    with ob.device("gpu") as opened:
        yield opened


def tensors(seed, dtype, *shapes):
    torch.manual_seed(seed)
    return [torch.randn(shape, device="cuda").to(getattr(torch, dtype)) for shape in shapes]


def host(tensor):
    return tensor.cpu().numpy()


@given(seeds, float_types, sides, sides, sides, st.booleans(), st.sampled_from([(), (3,)]))
def test_gpu_torch_matmul(gpu, seed, dtype, m, k, n, transposed, batch):
    a, b = tensors(seed, dtype, (*batch, m, k), (n, k) if transposed else (*batch, k, n))
    b = b.T if transposed else b
    terms = host(a.double().abs() @ b.double().abs()) * 2e-6 / TOLERANCES[dtype]
    assert_close(gpu.array(a) @ gpu.array(b), host(a.double() @ b.double()), dtype, terms)


@given(seeds, sides, sides, sides, st.booleans())
def test_gpu_torch_matmul_of_int8(gpu, seed, m, k, n, transposed):
    torch.manual_seed(seed)
    a = torch.randint(-128, 128, (m, k), dtype=torch.int8, device="cuda")
    b = torch.randint(-128, 128, (k, n), dtype=torch.int8, device="cuda")
    b = b.T.contiguous().T if transposed else b
    product = torch.from_dlpack(gpu.array(a) @ gpu.array(b))
    assert product.dtype == torch.int32
    assert torch.equal(product.double(), a.double() @ b.double())


@given(seeds, float_types, sides, st.sampled_from([1, 33, 768, 4096, 20000]))
def test_gpu_torch_rows_and_elements(gpu, seed, dtype, rows, columns):
    rows = min(rows, 2**19 // columns)
    operands = tensors(seed, dtype, (rows, columns), (columns,), (columns,))
    x, weight, bias = (gpu.array(tensor) for tensor in operands)
    t, w, b = (tensor.double() for tensor in operands)
    for ours, theirs, terms in [
        (ob.layer_norm(x, weight, bias), functional.layer_norm(t, [columns], w, b), 10),
        (ob.rms_norm(x, weight), functional.rms_norm(t, [columns], w, 1e-6), 1),
        (ob.softmax(x), t.softmax(-1), 0),
        (ob.softmax(x, 0), t.softmax(0), 0),
        (ob.gelu(x), functional.gelu(t), 1),
        (ob.silu(ob.relu(x * weight + bias) / 3), functional.silu((t * w + b).relu() / 3), 10),
        (ob.sum(x, 0), t.sum(0), rows),
        (ob.mean(x, 1), t.mean(1), 1),
        (ob.sum(x), t.sum(), rows * columns),
        (ob.max(x, 1), t.amax(1), 0),
    ]:
        assert_close(ours, host(theirs), dtype, magnitude=terms * 2e-6 / TOLERANCES[dtype])


@given(
    seeds, float_types, sides, sides, st.sampled_from([64, 80, 128]), st.booleans(), st.booleans()
)
def test_gpu_torch_attention(gpu, seed, dtype, queries, keys, size, causal, masked):
    q, k, v = tensors(seed, dtype, (2, 4, queries, size), *[(2, 2, keys, size)] * 2)
    mask = None
    if masked and not causal:
        mask = torch.rand(2, 1, queries, keys, device="cuda") < 0.7
        mask[..., 0] = True
    expected = functional.scaled_dot_product_attention(
        q.double(), k.double(), v.double(), mask, is_causal=causal, enable_gqa=True
    )
    result = ob.attention(gpu.array(q), k, v, mask, causal=causal)
    assert_close(result, host(expected), dtype, magnitude=4)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_gpu_torch_large_arrays(gpu, dtype):
    """From a million elements on, float32 takes other kernels."""
    (tensor,) = tensors(1, dtype, (1500, 1028))
    x, t = gpu.array(tensor), tensor.double()
    assert_close(ob.layer_norm(x), host(functional.layer_norm(t, [1028])), dtype, magnitude=1)
    assert_close(ob.softmax(x), host(t.softmax(-1)), dtype)
    assert_close(ob.gelu(x * 2 + 1), host(functional.gelu(t * 2 + 1)), dtype, magnitude=1)


def test_gpu_torch_attention_on_more_heads_than_the_cache_holds(gpu):
    """Hopper takes these eight at a time, which leaves three."""
    q, k, v = tensors(1, "bfloat16", (11, 800, 128), *[(11, 4096, 128)] * 2)
    expected = functional.scaled_dot_product_attention(q.double() * 4, k.double(), v.double())
    assert_close(ob.attention(gpu.array(q * 4), k, v), host(expected), "bfloat16", magnitude=1)


def test_gpu_torch_tensors_are_shared_both_ways(gpu):
    tensor = torch.arange(24.0, device="cuda").reshape(4, 6)[1:, 1::2]
    before = gpu.memory().in_use_bytes
    x = gpu.array(tensor)
    assert gpu.memory().in_use_bytes <= before
    back = torch.from_dlpack(x)
    assert (back.data_ptr(), back.stride()) == (tensor.data_ptr(), tensor.stride())
    y = x * 2
    assert torch.from_dlpack(y).data_ptr() == torch.from_dlpack(y).data_ptr()
    assert torch.equal(torch.from_dlpack(y), tensor * 2)


@pytest.mark.parametrize("on_side_stream", [False, True])
def test_gpu_torch_work_is_ordered_with_torchs(gpu, on_side_stream):
    with torch.cuda.stream(torch.cuda.Stream() if on_side_stream else torch.cuda.default_stream()):
        tensor = torch.zeros(2048, 2048, device="cuda")
        for step in range(1, 4):
            torch.cuda._sleep(20_000_000)
            tensor += 1
            x = gpu.array(tensor)
            assert torch.from_dlpack(x @ x).eq(2048 * step**2).all()


def test_gpu_torch_may_still_be_reading_a_result_that_is_dropped(gpu):
    x = gpu.array(np.ones(1 << 20))
    (x * 3).eval().sum().item()  # Memory and kernels are ready, so that nothing below waits.
    result = torch.from_dlpack(x * 2)
    torch.cuda._sleep(200_000_000)
    copy = result.clone()
    del result
    (x * 3).eval()  # In the same memory.
    assert copy.eq(2).all()


def test_gpu_torch_tensor_is_let_go_and_a_result_outlives_its_device():
    with ob.device("gpu") as own:
        before = torch.cuda.memory_allocated()
        result = torch.from_dlpack(own.array(torch.ones(1 << 20, device="cuda")) + 1)
        own.synchronize()
        assert torch.cuda.memory_allocated() == before
    assert result.eq(2).all()


def test_gpu_torch_host_tensors_and_refusals(gpu):
    for dtype in (torch.bfloat16, torch.float64):
        x = gpu.array(torch.arange(6, dtype=dtype).reshape(2, 3).T, torch.bfloat16)
        np.testing.assert_array_equal(x.numpy(), np.arange(6).reshape(2, 3).T)
    with pytest.raises(ob.UnsupportedError, match="at most 32 bits"):
        gpu.array(torch.ones(2, dtype=torch.float64, device="cuda"))
    with pytest.raises(ob.UnsupportedError, match="make it contiguous"):
        gpu.array(torch.ones(2, device="cuda").expand(3, 2))
    with ob.device("cpu") as cpu, pytest.raises(ob.UnsupportedError, match="cuda:0"):
        cpu.array(torch.ones(2, device="cuda"))
    assert gpu.array(torch.ones(0, 2, device="cuda")).sum(0).numpy().tolist() == [0, 0]
