"""The keys of a report, with the type of each value.

`RELEASE/.venv/bin/python -m tests.pinned.reports` writes that release's report-keys.json.
"""

import json
import os
import tempfile
from pathlib import Path

from replaybox.client import Client
from tests.logbuilder import Log

PINNED = Path(__file__).with_name("report-keys.json")
ROOT = "/home/dev/app"


def _module(name, count):
    return "".join(f"{name}_{number} = {number}\n" for number in range(count))


def _make_log():
    """A session that puts something under every key."""
    log = Log(ROOT).prompt("Start").bash("git init -q").write("app.py", _module("app", 200))
    log.bash("git add -A && git commit -m Start", "[main (root-commit) 1234567] Start")
    log.write(".git/hooks/pre-commit", "#!/bin/sh\n").write("package.json", "{}\n")
    log.bash("npm install").read("long.txt", "five\nsix", start=5, total=40)
    log.bash("cp /tmp/seed seed.txt").write("drafts/draft.py", _module("draft", 40))
    log.prompt("Remove the drafts").bash("rm -r drafts").write("more.py", _module("more", 9))
    return log.prompt("Carry on").bash("rm -rf .git *").prompt("My files are gone!")


def describe_reports(claude_dir):
    with _make_log().save(claude_dir).open("ab") as log:
        log.write(b'{"type": "user", "message": {"content": "cut sho\n')
    runs = {"loss": {}, "halted": {"stop_on_halt": True}, "dry run": {"dry_run": True}}
    found = {}
    with Client() as client:
        for name, options in runs.items():
            job = client.start(source_roots=[ROOT], claude_dir=claude_dir, **options)
            found[name] = sorted(set(_list_keys(client.report(client.wait(job.id).id), "")))
    return found


def _list_keys(value, path):
    if isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.*" if path == ".files" else f"{path}.{key}"
            yield from _list_keys(item, f"{path}.*" if path == ".files" else f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from _list_keys(item, f"{path}[]")
    if value is not None:
        yield f"{path}: {type(value).__name__}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(HOME=folder, REPLAYBOX_HOME=f"{folder}/store")
        PINNED.write_text(json.dumps(describe_reports(Path(folder, "claude")), indent=1) + "\n")
