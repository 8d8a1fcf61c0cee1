import time

import pytest

THEN = 1_700_000_000


def test_output_status_input_and_identity(sh):
    outcome = sh("cat; echo $X ~ada $HOME $(umask) >&2; cd; exit 3", stdin=b"in ", env={"X": "x"})
    assert (outcome.output, outcome.exit_code) == (b"in x /Users/ada /Users/ada 0022\n", 3)
    assert sh("kill -TERM $$").exit_code == 143


def test_a_missing_folder_is_named(sh):
    outcome = sh("true", cwd="/work/gone")
    assert outcome.exit_code == 1
    assert b"cannot enter /work/gone" in outcome.output


def test_leftovers_get_their_grace_and_no_more(sh):
    late = sh("(sleep 0.1; touch late) &", grace=30)
    assert (list(late.changes), late.left_running) == (["/work/late"], False)
    stuck = sh("setsid sleep 60 &", grace=0.05)
    assert (stuck.exit_code, stuck.limit, stuck.left_running) == (0, None, True)
    assert sh("pgrep sleep").exit_code == 1


def test_notes_come_once(sh):
    assert sh("echo met >> /run/replaybox/notes").notes == b"met\n"
    assert sh("true").notes == b""


def test_the_tools_are_there(sh):
    tools = "zsh git-filter-repo python perl node make jq patch rsync zip unzip xz bc file tree xxd"
    assert sh(f"hash {tools} && ! command -v npm").exit_code == 0


@pytest.mark.parametrize(
    "script",
    [
        "sleep 0.1; date +%s.%N",
        "read -t 0.1 < <(sleep 1); printf '%(%s)T.1'",
        "python -c 'import time; time.sleep(0.1); print(time.time())'",
        "python -c 'import time, threading as t; t.Event().wait(0.1); print(time.time())'",
        "python -c 'import time, multiprocessing as m; m.Semaphore(0).acquire(timeout=0.1)\n"
        "print(time.time())'",
        "perl -e 'select undef, undef, undef, 0.1; print time + 0.1'",
        "node -e 'setTimeout(() => console.log(Date.now() / 1000), 110)'",
    ],
)
def test_the_clock_runs_on_from_the_given_time(sh, script):
    assert THEN + 0.1 <= float(sh(script, clock=THEN).output) < THEN + 30


def test_file_times_stay_real(sh):
    made = sh("touch a", clock=THEN).changes["/work/a"]
    assert abs(made.mtime_ns / 1e9 - time.time()) < 600
