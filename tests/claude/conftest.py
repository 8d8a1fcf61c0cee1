import pytest

from tests.claude.harness import Claude


@pytest.fixture
def claude():
    with Claude() as machine:
        yield machine
