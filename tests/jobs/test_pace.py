from types import SimpleNamespace

from replaybox.cli._progress import describe
from replaybox.client import Progress
from replaybox.jobs.pace import Pace
from replaybox.logs.events import Bash
from replaybox.plan.plan import Overrides, make_plan


class Commands(list):
    def __init__(self, *texts):
        where = {"time": 0, "ended": 0, "session": "s", "log": "l", "line": 1, "cwd": "/p"}
        super().__init__(Bash(command=text, **where) for text in texts)
        self.heads = [SimpleNamespace(kind=Bash)] * len(texts)


def test_only_a_command_that_runs_is_named_and_as_plain_text():
    pace = Pace(make_plan(Commands("ls", "make \x1b[2J\n  all\u202e"), Overrides()), 0)
    assert [pace.command(index) for index in range(3)] == ["", "make ?[2J all?", ""]


def test_the_time_left_goes_by_the_commands_to_come():
    clock = [0.0]
    plan = make_plan(Commands("make", "make", "ls", "make", "make", "make"), Overrides())
    pace = Pace(plan, 1, lambda: clock[0])
    assert pace.seconds_left(2, 6) == 0
    clock[0] = 10.0
    assert [pace.seconds_left(done, 6) for done in (1, 2, 6)] == [0, 30, 0]


def test_the_terminal_shows_both():
    progress = Progress(phase="replaying", command="make all", seconds_left=200)
    assert describe(progress) == "about 3 min left  make all"
    assert describe(Progress(phase="reading")) == ""
