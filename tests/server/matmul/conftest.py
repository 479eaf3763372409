import pytest
from matmul_harness import DEVICE, Server


@pytest.fixture
def start():
    """Starts `outboard ARGUMENTS`, which must still be well when the test ends."""
    servers = []

    def start_one(*arguments):
        servers.append(Server(*arguments))
        return servers[-1]

    yield start_one
    statuses = [server.stop() for server in reversed(servers)]
    assert not any(statuses), [server.log for server in servers]


@pytest.fixture
def serve(start):
    def serve_one(*options, dialect="rocm", cache_mb=7000, device=DEVICE):
        return start(
            "matmul-server", "0", str(cache_mb), "--dialect", dialect, "--device", device, *options
        )

    return serve_one


@pytest.fixture(params=["rocm", "vulkan"])
def dialect(request):
    return request.param


@pytest.fixture
def f32(dialect):
    """The name of the dialect's float32 weights."""
    return "f32" if dialect == "rocm" else "vulkan"
