import pytest

pytest.register_assert_rewrite("harness")

from harness import DEVICE, Server, background, built  # noqa: E402


@pytest.fixture
def server(tmp_path):
    command = [built("outboard"), "serve", "--listen", "127.0.0.1:0", "--device", DEVICE]
    with background(command, tmp_path / "server.log") as program:
        yield Server(program)
