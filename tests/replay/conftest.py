import itertools

import pytest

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
def recover(cli, tmp_path):
    """Recover from a `Recorder` or a `Log` through the command, into a new folder."""
    numbers = itertools.count()

    def run(source, *flags, expect=0):
        if isinstance(source, Recorder):
            given = source.flags()
        else:
            source.save(tmp_path / "claude")
            given = ["--claude-dir", tmp_path / "claude", "--source-root", source.root]
        target = tmp_path / f"recovered-{next(numbers)}"
        report = target.with_suffix(".json")
        done = cli("recover", *given, *flags, "--target", target, "--report", report, expect=expect)
        recovered = Recovered(target, report)
        recovered.stdout, recovered.stderr = done.stdout, done.stderr
        return recovered

    return run
