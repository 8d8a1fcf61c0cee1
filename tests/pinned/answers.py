"""Asks a store about its recoveries, through the public client and API only.

The release gave its answers through these functions too. None holds the wording of a reason.
"""

import hashlib
import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

import grpc
from google.protobuf.json_format import MessageToDict

from replaybox.api.server import embedded
from replaybox.client import Client
from replaybox.settings import load_settings
from replaybox.v1 import commits_pb2, commits_pb2_grpc

# A commit's id depends on its subject, and the release took a bare go-ahead for one.
RELEASED_SUBJECTS = {"2026-05-04T09:02:12.550Z": "Go on", "2026-05-04T09:02:20.200Z": "Start"}
AUTHOR = "Ada Test <ada@example.com>"


@contextmanager
def serve():
    """The address of a service on the store at REPLAYBOX_HOME, and a client of it."""
    with embedded(load_settings()) as address, Client(address) as client:
        yield address, client


def describe_files(client, job, checkpoint=None):
    with tempfile.TemporaryDirectory() as scratch:
        target = Path(scratch, "tree")
        client.download(job, target=target, checkpoint=checkpoint)
        return {
            name.as_posix(): _describe_file(path)
            for path in sorted(target.rglob("*"))
            if path.is_file() and ".git" not in (name := path.relative_to(target)).parts
        }


def describe_job(client, job):
    report = client.report(job)
    return {
        "state": client.get(job).state,
        "events": report["events"],
        "halt": report["halt"] and report["halt"]["event"],
        "loss": report["loss"] and report["loss"]["event"],
        "files": describe_files(client, job),
        "verdicts": {name: row["verdict"] for name, row in report["files"].items()},
        "commits": [f"{row['id']} {row['verdict']}" for row in report["commits"]],
        "history": _describe_history(client, job, report["root"], report["files"]),
    }


def _describe_history(client, job, root, names):
    """Each step, and the versions and last content of each named file."""
    steps = " ".join(f"{s.number}:{s.tool}:{s.changed_files}" for s in client.steps(job))
    files = {}
    for name in names:
        versions = client.file_versions(job, f"{root}/{name}")
        last = client.read_file(job, f"{root}/{name}")
        shown = versions[-5:]  # one file has a hundred
        files[name] = {
            "versions": [f"{v.step and v.step.number} {v.state} {v.sha256[:16]}" for v in shown],
            "last": f"{last.state} {_digest(last.content or b'')}",
        }
    return {"steps": steps, "files": files}


def describe_commits(address, job, baseline):
    """What `replaybox commits` asks of a job. The command itself cannot be given one."""
    slicing = commits_pb2.Slicing(baseline=baseline, strategy="prompt")
    with grpc.insecure_channel(address) as channel:
        stub = commits_pb2_grpc.CommitServiceStub(channel)
        pages = stub.ListWorkPaths(commits_pb2.ListWorkPathsRequest(id=job, baseline=baseline))
        paths = sorted(os.fsdecode(path) for page in pages for path in page.paths)
        planned = stub.PlanCommits(commits_pb2.PlanCommitsRequest(id=job, slicing=slicing))
        slices = [response.slice for response in planned]
        ends = [MessageToDict(piece)["untilTime"] for piece in slices]
        for piece, end in zip(slices, ends, strict=True):
            piece.subject = RELEASED_SUBJECTS.get(end, piece.subject)
        slicing = commits_pb2.Slicing(baseline=baseline, strategy="manual", slices=slices)
        request = commits_pb2.BuildCommitsRequest(id=job, slicing=slicing, author=AUTHOR)
        tip = next(iter(list(stub.BuildCommits(request)))).tip
    return {"paths": paths, "slices": ends, "tip": tip}


def _describe_file(path):
    return _digest(path.read_bytes()) + (" executable" if path.stat().st_mode & 0o100 else "")


def _digest(data):
    return hashlib.sha256(data).hexdigest()[:16]
