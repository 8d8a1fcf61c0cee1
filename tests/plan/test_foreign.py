"""Other projects' sessions are cut down to what bears on the project, and numbers hold."""

import io
import json
from contextlib import closing
from functools import partial

import pytest

from replaybox.logs.discover import find_everything
from replaybox.logs.kinds import FIRST_RELEASE_KINDS
from replaybox.logs.timeline import read_timeline
from replaybox.plan.foreign import read_trimmed, trim_for_upload
from tests.logbuilder import Log
from tests.logs.helpers import CORPUS, ROOT

OTHER = "/home/dev/other"
CASES = sorted(path.parent for path in CORPUS.glob("*/*/truth.json"))


def opened(contents):
    return {name: partial(io.BytesIO, data) for name, data in contents.items()}


def contents_of(*logs):
    return {log.name: b"".join(log.lines()) for log in logs}


def numbering(contents, root):
    with closing(read_timeline(opened(contents), [root])) as timeline:
        return [(entry.time, entry.session) for entry in timeline.entries], timeline.roots


def send(contents, root=ROOT):
    changed = contents | trim_for_upload(opened(contents), [root])
    sent = {name: data for name, data in changed.items() if data is not None}
    assert numbering(sent, root) == numbering(contents, root)
    return sent


def backed_up(log, path, name):
    backup = {"backupFileName": name, "version": 2, "backupTime": log.timestamp}
    snapshot = {"trackedFileBackups": {path: backup}, "timestamp": log.timestamp}
    log.records.append({"type": "file-history-snapshot", "messageId": name, "snapshot": snapshot})
    return f"file-history/{log.session}/{name}"


def private_session(start=OTHER):
    log = Log(start).prompt("The password is PRIVATE").reply("PRIVATE it is")
    log.write(f"{OTHER}/.env", "KEY=PRIVATE\n").read(f"{OTHER}/.env", "KEY=PRIVATE\n")
    log.bash("echo PRIVATE >> .env", cwd=OTHER).bash("cat .env", "PRIVATE", cwd=OTHER)
    log.call("WebFetch", {"url": "PRIVATE"}, "PRIVATE").read_missing(f"{OTHER}/PRIVATE")
    log.call("mcp__db__execute", {"sql": "PRIVATE"}, "PRIVATE")
    log.record("queue-operation", operation="enqueue", content="also PRIVATE")
    log.record("summary", summary="PRIVATE").record("attachment", attachment={"x": "PRIVATE"})
    return log.prompt("also PRIVATE").prompt("<bash-input>echo PRIVATE</bash-input>")


@pytest.mark.parametrize("start", [OTHER, "/home/dev"])
def test_a_look_at_the_project_sends_only_the_look(start):
    own, log = Log(ROOT).write("a", "1\n"), private_session(start)
    backup, saved = backed_up(log, f"{OTHER}/.env", "e@v2"), f"{log.name[:-6]}/tool-results/x.txt"
    for also in ("; cat notes", " && env", f" {OTHER}/.env"):
        log.bash(f"cat {ROOT}/a{also}", "PRIVATE", cwd=OTHER)
    log.bash(f"ls {ROOT}", "listed").write(f"{OTHER}/later", "PRIVATE")
    contents = contents_of(own, log) | {backup: b"PRIVATE", saved: b"PRIVATE"}
    contents[log.name] += b'{"type":"user","message":{"content":"PRIVATE\n'
    sent = send(contents)
    assert sent.keys() == {own.name, log.name} and sent[own.name] == contents[own.name]
    assert b"PRIVATE" not in sent[log.name] and b".env" not in sent[log.name]
    assert b"listed" in sent[log.name]
    assert trim_for_upload(opened(sent), [ROOT]) == {}


@pytest.mark.parametrize(
    "steps",
    [
        lambda log: log.write(f"{ROOT}/b", "NEEDED"),
        lambda log: log.bash("cd .. && cd app && echo NEEDED > b"),
        lambda log: log.bash("rm -rf ../a* # NEEDED"),
        lambda log: log.bash("for d in ../*/; do (cd $d; git clean -fdx); done # NEEDED"),
        lambda log: log.write("lib.py", "NEEDED").bash("cp lib.py ../app/"),
        lambda log: log.write("lib/a", "NEEDED").bash("mv lib l2").bash("cp -r l2/* ~/app"),
        lambda log: log.write("/tmp/p", "NEEDED").bash("cd ../app && patch -p1 < /tmp/p"),
        lambda log: log.write("words.py", "NEEDED").bash("python3 gen.py > ../app/b"),
        lambda log: log.write("g.py", "NEEDED").bash("python3 g.py").bash("cp made ../app"),
        lambda log: log.write("s.sh", f"touch {ROOT}/b").bash("sh s.sh NEEDED"),
        lambda log: log.bash("ln -s ../app/src here").write("here/b", "NEEDED"),
        lambda log: log.prompt("Clear NEEDED").bash("echo .env > ../app/.gitignore"),
        lambda log: log.reply("Remove NEEDED?").prompt("yes").bash("rm ../app/a"),
        lambda log: log.bash("rm ../app/a").prompt("Where is NEEDED?"),
    ],
)
def test_what_changed_the_project_is_sent_with_what_it_took(steps):
    log = private_session().bash("ls ../app").prompt("Something else")
    sent = send(contents_of(Log(ROOT).write("a", "1\n"), steps(log)))[log.name]
    assert b"NEEDED" in sent and b"PRIVATE" not in sent


def test_a_file_that_the_project_took_is_sent_with_its_backup():
    log = private_session().write("lib.py", "NEEDED").bash("ls ../app")
    wanted, private = backed_up(log, "lib.py", "l@v2"), backed_up(log, ".env", "e@v2")
    own = Log(ROOT).wait(600).bash("cp ../other/lib.py .")
    sent = send(contents_of(own, log) | {wanted: b"NEEDED", private: b"PRIVATE"})
    assert sent.keys() == {own.name, log.name, wanted}
    assert b"NEEDED" in sent[log.name] and b"PRIVATE" not in sent[log.name]


def test_a_look_alike_is_named_and_its_logs_are_not_sent():
    own = Log(ROOT).write("ledger.py", "1").write("parser.py", "1")
    alike = Log(OTHER).write("ledger.py", "PRIVATE").write("parser.py", "2")
    sent = send(contents_of(own, alike) | {backed_up(alike, ".env", "e@v2"): b"PRIVATE"})
    assert b"PRIVATE" not in b"".join(sent.values())
    with closing(read_timeline(opened(sent), [ROOT])) as timeline:
        assert [one.root for one in timeline.namesakes] == [OTHER]


def test_the_service_trims_whole_logs_but_not_those_of_an_older_job():
    files = opened(contents_of(Log(ROOT).write("a", "1"), private_session().bash("ls ../app")))
    with closing(read_trimmed(files, [ROOT])) as timeline:
        assert "PRIVATE" not in repr(list(timeline))
    with closing(read_trimmed(files, [ROOT], kinds=FIRST_RELEASE_KINDS)) as timeline:
        assert "PRIVATE" in repr(list(timeline))


@pytest.mark.parametrize("case", CASES, ids=lambda path: path.name)
def test_real_logs_keep_their_numbers_as_their_own_project_and_as_another(case):
    contents = {name: p.read_bytes() for name, p in find_everything(case / "claude", []).items()}
    if len(contents) > 1:
        send(contents, json.loads((case / "truth.json").read_text())["source_root"])
    look = {"type": "tool_use", "name": "Bash", "input": {"command": "ls /srv/unrelated"}}
    for name in [name for name in contents if name.endswith(".jsonl")]:
        record = {"type": "assistant", "message": {"content": [look | {"id": name}]}}
        contents[name] += b"\n" + json.dumps(record).encode() + b"\n"
    send(contents, "/srv/unrelated")
