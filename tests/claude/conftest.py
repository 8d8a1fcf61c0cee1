import os

import pytest

from tests.claude.harness import Claude


@pytest.fixture
def claude(tmp_path_factory):
    """Under pytest's folder, which takes away what a hook writes after the test has ended."""
    with Claude(tmp_path_factory.getbasetemp()) as machine:
        yield machine


@pytest.fixture
def user(claude, monkeypatch):
    """Makes this process the user's, with nothing left of its own environment."""

    def become(mock, **changes):
        for name in [name for name in os.environ if not name.startswith("PYTEST")]:
            monkeypatch.delenv(name)
        for name, value in (claude.env | claude.logged_in(mock) | changes).items():
            if value is not None:
                monkeypatch.setenv(name, value)

    return become
