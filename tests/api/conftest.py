import sys

import pytest
from harness import BUILD, DEVICE, Server, background, built
from hypothesis import HealthCheck, settings

sys.path.insert(0, str(BUILD / "python"))

import outboard as ob

# The same examples each time. For a search: pytest tests/api --hypothesis-profile thorough
settings.register_profile(
    "thorough", max_examples=1000, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.register_profile(
    "repeatable", settings.get_profile("thorough"), max_examples=40, derandomize=True
)


def pytest_configure(config):
    settings.load_profile(config.getoption("--hypothesis-profile", None) or "repeatable")


def serving(folder, *options):
    command = [built("outboard"), "serve", "--listen", "127.0.0.1:0", "--device", DEVICE]
    return background([*command, "--no-cache", *options], folder / "server.log")


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("server")) as program:
        yield Server(program)


@pytest.fixture
def own_server(tmp_path):
    """One that a test may fill, release or kill."""
    with serving(tmp_path, "--memory", "64M") as program:
        yield Server(program)


@pytest.fixture(scope="module", params=["local", "remote"])
def device(request):
    remote = request.param == "remote"
    with ob.device(
        request.getfixturevalue("shared_server").address if remote else DEVICE
    ) as opened:
        yield opened


@pytest.fixture
def local():
    with ob.device(DEVICE) as opened:
        yield opened
