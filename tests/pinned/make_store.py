"""Writes store.tar.xz and store.json: a store, and what the release that wrote it answers.

    RELEASE/.venv/bin/python -m tests.pinned.make_store

Run it only with the Python of an installed release. A store written by the code under test would
show nothing, and a later release's store belongs beside this one, not in its place.
"""

import json
import os
import sqlite3
import tarfile
import tempfile
import time
from contextlib import closing
from pathlib import Path

from tests.pinned import answers
from tests.recorder import AUTHOR, ROOT, Recorder

HERE = Path(__file__).parent
LOG_TIME = 1_780_000_000


def module(name, count):
    return "".join(f"def {name}_{n}():\n    return '{name} {n}'\n" for n in range(count))


def halt(original):
    """A command that fails in a replay, since no log shows the file that it needs."""
    original.hand("echo seed > /tmp/seed")
    original.bash("cp /tmp/seed seed.txt")


def doubts(original):
    """Two commits, then uncommitted work with each kind of doubt and a step left open."""
    original.tool("prettier", 'sed -i "s/$/;/" "$2"').prompt("Start").bash("git init -q")
    original.write("app.js", "let a = 1\n").write("lib.js", "let b = 2\n").commit("Start")
    original.write("notes.md", "one\n").write("old.txt", "old\n").commit("Add notes")
    original.hand("printf '#!/bin/sh\\necho hi\\n' > run.sh; chmod +x run.sh")
    original.hand("seq 40 > long.txt; echo first > changes.log")
    original.prompt("Tidy up").bash("prettier --write app.js").bash("prettier --write lib.js")
    original.bash("cp app.js copy.js").read("run.sh").read("long.txt", 5, 3)
    original.bash("echo second >> changes.log").bash("mv old.txt new.txt")
    original.prompt("Add to the notes").edit("notes.md", "one", "two")
    original.write("open.txt", "before\n").bash("echo after >> open.txt", result=False)
    original.new_session().prompt("Go on")


def halted(original):
    doubts(original)
    halt(original)
    original.read("open.txt").read("lib.js").read("long.txt", 20, 2).bash("cp copy.js again.js")
    original.write("late.txt", "late\n").bash("git add late.txt && git commit -m Late")


def before_loss(original):
    original.tool("prettier", 'sed -i "s/$/;/" "$2"').prompt("Build it").bash("git init -q")
    for name in ("core", "api", "models"):
        original.write(f"src/{name}.py", module(name, 30)).commit(f"Add {name}")
    original.write("app.js", "let a = 1\n").bash("prettier --write app.js")


def loss(original):
    before_loss(original)
    original.prompt("Carry on").bash("rm -rf .git src").write("src/core.py", "# from memory\n")


def pending_loss(original):
    """The loss takes two steps, with the halt between them, and begins at the first."""
    before_loss(original)
    original.write("drafts/draft.py", module("draft", 12))
    original.prompt("Carry on").bash("rm -r drafts")
    halt(original)
    original.bash("rm -rf .git src")


def baseline(original):
    """The copy that survived is newer than the first checkpoint, and older than the last events."""
    original.hand("git init -q; seq 3 > old; echo x > unseen; git add .; git commit -m Old")
    original.prompt("Start").write("notes.txt", "never committed\n").write("a.py", "a = 1\n")
    original.bash("git add a.py && git commit -m A")
    for count in range(100):
        original.write("count.txt", f"{count}\n")
    original.bash("python3 -c \"import time; time.sleep(1); open('seed.txt', 'w').write('s')\"")
    original.edit("a.py", "1", "2").bash("git add a.py seed.txt && git commit -m B")
    original.hand("git bundle create /tmp/all.bundle --all")
    original.write("c.py", "c = 1\n").bash("git add c.py && git commit -m C").edit("c.py", "1", "2")
    return original.export(original.claude_dir.with_suffix(".bundle"), "/tmp/all.bundle")


# Each job's session, and how it ends. No halt stops a job while its baseline waits.
JOBS = {
    "finished": (doubts, "complete"),
    "halted": (halted, "halted"),
    "loss": (loss, "complete"),
    "pending-loss": (pending_loss, "halted"),
    "merged-baseline": (baseline, "complete"),
    "waiting-baseline": (baseline, "cancelled"),
}


def record(play, claude_dir):
    """Play a session and save its logs. Returns the baseline that it left, if any."""
    with closing(Recorder(claude_dir)) as original:
        survivor = play(original)
        for log in original.logs:
            os.utime(log.save(claude_dir), (LOG_TIME, LOG_TIME))
    return survivor


def write_jobs(scratch):
    ids = {}
    with answers.serve() as (_, client):
        for name, (play, state) in JOBS.items():
            logs = scratch / "logs" / name
            job = client.start(
                source_roots=[ROOT],
                claude_dir=logs,
                baseline=record(play, logs),
                author=AUTHOR,
                stop_on_halt=state == "halted",
                reuse=name == "finished",
            )
            if state == "cancelled":
                while not list(client.checkpoints(job.id)):
                    time.sleep(0.02)
                client.cancel(job.id)
            assert client.wait(job.id).state == state, name
            ids[name] = job.id
    return ids


def ask(ids):
    jobs = {}
    with answers.serve() as (address, client):
        for name, job in ids.items():
            jobs[name] = found = {"id": job, "state": JOBS[name][1]}
            found["checkpoint"] = answers.describe_files(client, job, checkpoint=1)
            if found["state"] != "cancelled":
                found["stored"] = answers.describe_job(client, job)
            if found["state"] != "complete":
                client.wait(client.resume(job, stop_on_halt=False).id)
                found["resumed"] = answers.describe_job(client, job)
            result = found.get("resumed", found.get("stored"))
            if not result["loss"]:
                head = result["commits"][-1].split()[0]
                found["commits"] = answers.describe_commits(address, job, head)
    return jobs


def pack(scratch):
    def anonymous(member):
        return member.replace(uid=0, gid=0, uname="", gname="", mtime=LOG_TIME, deep=False)

    (scratch / "store/reserve").unlink()  # only holds space, and is made again
    with closing(sqlite3.connect(scratch / "store/store.db")) as connection:
        connection.execute("VACUUM")  # free pages name the process that held each job
    with tarfile.open(HERE / "store.tar.xz", "w:xz") as archive:
        for name in ("store", "logs/finished"):
            archive.add(scratch / name, name, filter=anonymous)


def main():
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        os.environ.update(HOME=folder, TZ="UTC", REPLAYBOX_HOME=f"{folder}/store")
        ids = write_jobs(scratch)
        pack(scratch)
        (HERE / "store.json").write_text(json.dumps(ask(ids), indent=1) + "\n")


if __name__ == "__main__":
    main()
