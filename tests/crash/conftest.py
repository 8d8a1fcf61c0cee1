import pytest


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="100 crashes, and 50 recoveries at once")


@pytest.fixture
def full(request):
    # The option exists only when this folder is named on the command line.
    return request.config.getoption("--full", default=False)
