import pytest

from replaybox.core.errors import BadInputError
from replaybox.logs.events import Bash, Head, Status, View, Write
from replaybox.plan.plan import Overrides, make_plan
from replaybox.plan.rules import classify

BASE = {"time": 0, "ended": 0, "session": "s", "log": "l", "line": 1}


def bash(command, **more):
    return Bash(command=command, cwd="/p", **BASE, **more)


def write(**more):
    return Write(path="/p/a", content="", **BASE, **more)


class Events(list):
    def __init__(self, events):
        super().__init__(events)
        self.heads = [Head(type(event), 0, "") for event in events]
        self.decoded = set()

    def __getitem__(self, index):
        self.decoded.add(index)
        return super().__getitem__(index)


@pytest.mark.parametrize(
    "command",
    [
        "cd a && ls -la 2>/dev/null | sort -rn | head", "sed -n '1,5p;/w x/p' f",
        "sed 's/a/w b/g' f", "awk '$1 > 2 {print $1}' f", "find . -exec grep x {} +",
        "git -C a log --oneline", "git branch -av", "git stash list", "git config user.name",
        "git tag -l 'v*'", "git clean -nd", 'for f in *; do wc "$f"; done', "[ -f a ] && cat a",
        "cat <<'E'\n$(rm a)\nE", "ls | xargs grep x", "X=$(pwd); echo $X", "cargo --version",
    ],
)  # fmt: skip
def test_read_only_commands_are_evidence(command):
    assert classify(bash(command)).action == "check"


@pytest.mark.parametrize(
    "command",
    [
        "ls > f", "sed -ni p f", "sed -n 'w out' f", "sed 's/a/b/w out' f", "sed $X f",
        "find . -delete", "find . -exec rm {} \\;", "sort -uo f f", "uniq a b", "ls | tee f",
        "awk '{print > \"f\"}' g", "awk 'BEGIN{system(\"x\")}'", "git branch -D a", "git branch a",
        "git stash", "git stash -m list", "git config a.b c", "git config --unset a.b",
        "git tag v1", "git diff --output=f", "git reflog expire --all", "git remote add a b",
        "echo $(rm a)", "X=`rm a`", "cat <(rm a)", "cat <<E\n`rm a`\nE", "cat <<E\n  $(rm a)\nE",
        "cat <<E; rm a\nx\nE", "time { rm a; }", "ls\n\\rm a", "ls | xargs rm", "./test", "$X",
        "echo ${x:-`rm a`}", "[[ $(rm a) ]]", "case $(rm a) in x) ls;; esac", "cat <<<$(rm a)",
        "for i in $(rm a); do ls; done", "bash -c 'ls; rm a'", "npm run dev > log", "cat <>f",
        "rm a; npm run dev", "mystery", "echo `ls` `rm a`", "ls >(rm a)", "echo $(>f)",
    ],
)  # fmt: skip
def test_whatever_may_write_is_executed(command):
    assert classify(bash(command)).action == "execute"


@pytest.mark.parametrize(
    "command",
    ["cd a && npm run dev", "python3 -m http.server >/tmp/log 2>&1 &", "tail -f x", "watch ls"],
)
def test_servers_and_watchers_are_skipped(command):
    assert classify(bash(command)).action == "skip"


def test_status_decides():
    events = Events(
        [
            bash("rm a", status=Status.DENIED),
            bash("rm a", status=Status.FAILED),
            write(status=Status.FAILED),
            write(status=Status.UNKNOWN),
            View(path="/p/a", origin="read", **BASE),
        ]
    )
    plan = make_plan(events, Overrides())
    assert events.decoded == {0, 1}
    actions = [plan.decision(index).action for index in range(5)]
    assert actions == ["skip", "execute", "skip", "execute", "check"]
    assert plan.runs_commands


def test_overrides_and_no_bash():
    events = Events([bash("rm a"), bash("ls"), write(), bash("rm a; rm b")])
    plan = make_plan(events, Overrides(frozenset({1, 2}), {3: "rm b"}), no_bash=True)
    assert [(d.action, d.source, d.effectful, d.command) for d in map(plan.decision, range(4))] == [
        ("skip", "rule", True, None),
        ("skip", "override", False, None),
        ("skip", "override", True, None),
        ("execute", "override", False, "rm b"),
    ]
    assert plan.runs_commands
    assert not make_plan(events, Overrides(), no_bash=True).runs_commands


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (Overrides(skip=frozenset({2})), "events 0 to 1"),
        (Overrides(execute={-1: None}), "events 0 to 1"),
        (Overrides(frozenset({0}), {0: None}), "both skipped and executed"),
        (Overrides(execute={0: "rm b"}), "literal substring"),
        (Overrides(execute={0: ""}), "literal substring"),
        (Overrides(execute={1: "rm"}), "no command"),
    ],
)
def test_bad_overrides(overrides, message):
    with pytest.raises(BadInputError, match=message):
        make_plan(Events([bash("rm a"), write()]), overrides)


def test_batches_end_at_a_commit_and_stretch_where_nothing_runs():
    events = [write()] * 21_000
    events[10] = events[60] = bash("git add . && git commit -m x")
    events[70] = events[20_900] = bash("rm a")
    batches = make_plan(Events(events), Overrides()).batches
    assert [batch.stop for batch in batches] == [61, 161, 20_161, 20_900, 21_000]
    assert [index for batch in batches for index in batch] == list(range(21_000))
    assert make_plan(Events(events), Overrides(frozenset({60}))).batches == batches
    assert len(make_plan(Events(events), Overrides(), no_bash=True).batches) == 2
