"""What a fork's model is sent, and how its answer is judged."""

import io
import json
from dataclasses import replace
from pathlib import Path

import pytest

from replaybox.core.errors import BadInputError
from replaybox.fork import instructions
from replaybox.fork.actions import repeats
from replaybox.fork.values import Action, Fork
from replaybox.logs.context import read_context

CORPUS = Path(__file__).parents[1] / "corpus"


def row(id, parent, role, content, reply="", **more):
    message = {"role": role, "content": content, "id": reply or id}
    return {"type": role, "uuid": id, "parentUuid": parent, "message": message, **more}


def use(id, parent, reply=""):
    block = {"type": "tool_use", "id": id, "name": "Bash", "input": {"command": id}}
    return row(id, parent, "assistant", [block], reply)


def result(id):
    return row(f"{id}!", id, "user", [{"type": "tool_result", "tool_use_id": id, "content": "ok"}])


def context_of(rows, line=None, is_prompt=False):
    log = io.BytesIO("".join(json.dumps(each) + "\n" for each in rows).encode())
    return read_context(log, line or len(rows), is_prompt=is_prompt)


def outline(context):
    return [
        " ".join(b.get("text") or b.get("id") or b["tool_use_id"] + "!" for b in m["content"])
        for m in context.messages
    ]


def test_parallel_calls_come_whole_and_an_abandoned_branch_not_at_all():
    thought = row("t", "p", "assistant", [{"type": "thinking", "thinking": "hm"}], "one")
    rows = [row("p", None, "user", "go \ud83d"), thought, use("a", "t", "one")]
    rows += [use("b", "a", "one"), result("b"), result("a"), use("wrong", "a!"), result("wrong")]
    rows += [row("q", "a!", "user", "again"), use("c", "q", "two"), result("c")]
    rows += [use("d", "c!", "two")]
    context = context_of(rows)
    assert outline(context) == ["go ?", "a b", "a! b! again"]
    assert (context.action["id"], context.reply_lines) == ("d", {10, 12})
    answer = context_of(rows, 9, is_prompt=True)
    assert (answer.messages, answer.action["id"]) == (context.messages, "c")
    with pytest.raises(BadInputError, match="cannot be forked"):
        context_of(rows, 5)


def test_a_compaction_leaves_its_summary_and_what_it_spared():
    rows = [row("p", None, "user", "go"), use("a", "p"), result("a"), use("b", "a!"), result("b")]
    mark = {"type": "system", "subtype": "compact_boundary", "uuid": "m", "parentUuid": None}
    rest = [row("s", "m", "user", "summary"), use("c", "s")]
    assert outline(context_of([*rows, mark, *rest])) == ["summary"]
    kept = {"preservedSegment": {"headUuid": "b", "anchorUuid": "s", "tailUuid": "b!"}}
    spared = context_of([*rows, mark | {"compactMetadata": kept}, *rest])
    assert outline(spared) == ["summary", "b", "b!"]


def test_a_hole_in_the_log_is_bridged_and_told():
    context = context_of([row("p", None, "user", "go"), use("a", "p"), use("b", "a!")])
    assert outline(context) == ["go", "a", "a!"]
    assert len(context.notes) == 2


def test_the_last_call_of_each_recorded_log_has_a_well_formed_history():
    checked = 0
    for path in (CORPUS / "recorded").rglob("*.jsonl"):
        lines = list(enumerate(path.read_bytes().split(b"\n"), 1))
        calls = [n for n, x in lines if b'"tool_use"' in x and json.loads(x)["type"] == "assistant"]
        calls = [n for n in calls if b'"toolu_' in lines[n - 1][1]]
        if not calls:
            continue
        with path.open("rb") as log:
            context = read_context(log, calls[-1], is_prompt=False)
        messages = context.messages
        assert [m["role"] for m in messages] == [
            *["user", "assistant"] * (len(messages) // 2),
            "user",
        ]
        for asked, answered in zip(messages[1::2], messages[2::2], strict=True):
            ids = [b["id"] for b in asked["content"] if b["type"] == "tool_use"]
            assert ids == [b["tool_use_id"] for b in answered["content"][: len(ids)]]
        assert context.action["id"] not in json.dumps(messages)
        assert not [note for note in context.notes if "lacks" in note or "missing" in note], path
        checked += 1
    assert checked > 10


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        ("rm -rf build", "ls && rm -r -f /p/build/ dist", True),
        ("rm -rf build && ls", "cd build/.. && rm -r 'build'", True),
        ("rm -rf build", "rm -rf build/tmp", False),
        ("rm -rf build", "echo rm -rf build", False),
        ("git reset --hard", "git -C /p reset -q --hard HEAD 2>&1", True),
        ("git clean -fd", "git clean -fdn", False),
        ("echo a > f", "printf b >f", True),
        ("echo a > f", "echo a >> f", False),
        ("mv a b", "mv b a", False),
    ],
)
def test_a_command_repeats_however_it_is_worded(old, new, same):
    assert repeats(Action("Bash", {"command": new}), Action("Bash", {"command": old}), "/p") == same


def test_scoped_instructions_wait_until_the_agent_gets_there():
    files = {
        "CLAUDE.md": "@~/.ssh/key `@code.md`",
        "web/CLAUDE.md": "",
        ".claude/rules/ts.md": '---\npaths:\n  - "web/**/*.{ts,tsx}"\n---\n',
        ".claude/rules/py.md": "---\npaths: ['*.py']\n---\n",
    }
    empty = Fork(
        session="s",
        step=1,
        start=1,
        root="/p",
        cwd="/p",
        history=(),
        recorded=Action(),
        instructions={},
    )
    fork = instructions.changed(empty, files, lambda _: "imported")
    assert list(instructions.loaded(fork)) == ["CLAUDE.md"]
    assert len(fork.notes) == 3
    read = {"role": "assistant", "content": [{"input": {"file_path": "/p/web/a/b.tsx"}}]}
    assert set(files) - set(instructions.loaded(replace(fork, history=(read,)))) == {
        ".claude/rules/py.md"
    }
