import pytest

from tests.api.wire import hosted


@pytest.fixture
def api(tmp_path):
    with hosted(tmp_path / "store") as wire:
        yield wire
