import itertools

import pytest
from click.testing import CliRunner

from replaybox.cli import main
from tests.recorder import Recorder, Recovered


@pytest.fixture
def record(tmp_path):
    """Start an original session; see `Recorder` for the options."""
    opened = []

    def start(**options):
        opened.append(Recorder(tmp_path / "claude", **options))
        return opened[-1]

    yield start
    for recorder in opened:
        recorder.close()


@pytest.fixture
def original(record):
    return record()


@pytest.fixture
def recover(tmp_path):
    """Recover from a `Recorder` or a `Log` through the command, into a new folder.

    The command runs in this process, which spares each test a second of imports.
    """
    numbers = itertools.count()

    def run(source, *flags, expect=0):
        if isinstance(source, Recorder):
            given = source.flags()
        else:
            source.save(tmp_path / "claude")
            given = ["--claude-dir", tmp_path / "claude", "--source-root", source.root]
        target = tmp_path / f"recovered-{next(numbers)}"
        report = target.with_suffix(".json")
        words = ["recover", *given, *flags, "--target", target, "--report", report]
        done = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
        assert expect in (None, done.exit_code), done.output
        recovered = Recovered(target, report)
        recovered.stdout, recovered.stderr = done.stdout, done.stderr
        return recovered

    return run
