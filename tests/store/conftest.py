"""Tests that take `store` or `reopen` run on both backends; those that take `local`, on files."""

from contextlib import closing

import pytest

from replaybox.settings import load_settings
from replaybox.store.store import open_configured, open_store


@pytest.fixture
def folder(home, monkeypatch):
    path = home / "a ?#% store"
    monkeypatch.setenv("REPLAYBOX_HOME", str(path))
    return path


@pytest.fixture(params=["sqlite-files", pytest.param("postgres-s3", marks=pytest.mark.cluster)])
def reopen(request, folder, monkeypatch):
    """Opens the test's store once more, as another process would. Commands find it too."""
    if request.param == "postgres-s3":
        from tests.cluster.servers import variables

        for name, value in variables(request.getfixturevalue("backing").new_cluster()).items():
            monkeypatch.setenv(name, value)
    return lambda: closing(open_configured(load_settings()))


@pytest.fixture
def store(reopen):
    with reopen() as opened:
        yield opened


@pytest.fixture
def local(folder):
    with closing(open_store(folder)) as opened:
        yield opened
