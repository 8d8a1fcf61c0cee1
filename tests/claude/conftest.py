import pytest

from tests.claude.harness import Claude


@pytest.fixture
def claude(tmp_path_factory):
    """Under pytest's folder, which takes away what a hook writes after the test has ended."""
    with Claude(tmp_path_factory.getbasetemp()) as machine:
        yield machine
