"""A session with commands and commits, beside the least that it could cost and the obvious way."""

import io
import itertools
import shlex
import subprocess
import tarfile
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import docker
from dulwich.index import commit_tree
from dulwich.object_store import MemoryObjectStore
from dulwich.objects import Blob, Commit, ObjectID

from bench.generate import ROOT, Generator
from bench.measure import Row, in_turns, seconds
from bench.server import running_server
from replaybox.client import Client
from replaybox.sandbox import Docker

AUTHOR = "Bench <bench@example.com>"
_GIT = {
    f"GIT_{who}_{what}": value
    for who in ("AUTHOR", "COMMITTER")
    for what, value in (("NAME", "Bench"), ("EMAIL", "bench@example.com"))
}
_INTO_CALL = 0.9  # so that about half the commits fall in their result's second, as real ones do
_BATCH = 50  # steps, which come to a little over 50 events


@dataclass
class Work:
    claude: Path
    steps: list[tuple[str, str]] = field(
        default_factory=list
    )  # a file and its text, or "" and a command
    head: str = ""


def session(claude: Path, commits: int, files: int = 40) -> Work:
    """Ten events to a commit: six file calls, two reads, one command and the commit."""
    generator, work = Generator(claude, files), Work(claude)
    log, project, objects = generator.session(), generator.project, MemoryObjectStore()
    names = itertools.cycle(f"pkg{number % 8}/module_{number}.py" for number in range(files))

    def command(text: str, output: str = "") -> None:
        date = f"{int(project.now + _INTO_CALL)} +0200"
        log.bash(text, output)
        work.steps.append(
            ("", f"export GIT_AUTHOR_DATE='{date}' GIT_COMMITTER_DATE='{date}'; {text}")
        )

    log.prompt()
    command("git init -q -b main")
    for number in range(commits):
        for count, name in enumerate(itertools.islice(names, 6)):
            log.edit(name) if name in project.files else log.write(name, 60)
            work.steps.append((name, project.files[name]))
            if count < 2:
                log.read(name)
        command(f"echo '- change {number}' >> CHANGES.md")
        project.files["CHANGES.md"] = project.files.get("CHANGES.md", "") + f"- change {number}\n"

        blobs = {name: Blob.from_string(text.encode()) for name, text in project.files.items()}
        commit = Commit()
        commit.tree = commit_tree(objects, [(n.encode(), b.id, 0o100644) for n, b in blobs.items()])
        commit.parents = [ObjectID(work.head.encode())] if work.head else []
        commit.author = commit.committer = AUTHOR.encode()
        commit.author_time = commit.commit_time = int(project.now + _INTO_CALL)
        commit.author_timezone = commit.commit_timezone = 7200
        commit.message = f"Change {number}\n".encode()
        work.head = commit.id.decode()
        command(
            f"git add -A && git commit -m 'Change {number}'",
            f"[main {work.head[:7]}] Change {number}",
        )
    log.save(claude)
    return work


def replayed(
    client: Client, work: Work, targets: Iterator[Path], baseline: Path | None = None
) -> float:
    target = next(targets)

    def recover() -> None:
        job = client.start(
            source_roots=[ROOT], claude_dir=work.claude, author=AUTHOR, baseline=baseline
        )
        client.download(client.wait(job.id).id, target=target)

    took = seconds(recover)
    assert (target / ".git/refs/heads/main").read_text().strip() == work.head
    return took


def floor(image: str, work: Work) -> float:
    lines = [f"mkdir -p {ROOT}/pkg{{0..7}} && cd {ROOT}"]
    for name, text in work.steps:
        scan = "find /home /tmp -printf '%i %s %C@ %p\\n' >/dev/null"
        lines.append(f"printf %s {shlex.quote(text)} > {name}" if name else f"{text}\n{scan}")
    script = "\n".join([*lines, "git rev-parse HEAD"])
    flags = ["--rm", "-i", "--network=none", "--tmpfs=/home", "--entrypoint=bash"]
    command = ["docker", "run", *flags, *(f"-e{k}={v}" for k, v in _GIT.items()), image]
    command += ["-c", 'eval "$(cat)"']

    def run() -> None:
        done = subprocess.run(command, input=script, capture_output=True, text=True, check=True)
        assert done.stdout.split()[-1] == work.head

    return seconds(run)


def obvious(image: str, work: Work) -> float:
    """A Docker API call for each step, and `docker commit` for each batch."""
    images: list[str] = []
    with closing(docker.from_env()) as engine:
        container = engine.containers.create(
            image, entrypoint=["sleep", "infinity"], environment=_GIT, network_mode="none"
        )

        def run() -> None:
            container.start()
            container.exec_run(["mkdir", "-p", ROOT])
            for number, (name, text) in enumerate(work.steps, 1):
                if name:
                    container.put_archive(ROOT, _archive(name, text.encode()))
                else:
                    container.exec_run(["bash", "-c", text], workdir=ROOT)
                if number % _BATCH == 0 or number == len(work.steps):
                    images.append(container.commit().id or "")

        try:
            took = seconds(run)
            assert (
                container.exec_run("git rev-parse HEAD", workdir=ROOT).output
                == f"{work.head}\n".encode()
            )
        finally:
            container.remove(force=True)
            for name in images:
                engine.images.remove(name)
    return took


def _archive(name: str, data: bytes) -> bytes:
    buffer, member = io.BytesIO(), tarfile.TarInfo(name)
    member.size, member.mtime = len(data), time.time()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def _ignored_files(folder: Path, count: int) -> Path:
    """A surviving folder whose files git ignores, so that the commit ids stay the same."""
    for number in range(count):
        path = folder / f"data/{number % 50}/{number}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{number}\n" * 100)
    (folder / "data/.gitignore").write_text("*\n")
    return folder


def _many_paths(client: Client, claude: Path, count: int) -> float:
    """One command writes so many files, and the next removes every second one by name."""
    log = Generator(claude, 1).session()
    names = [f"part_{number}.txt" for number in range(count)]
    log.prompt()
    log.bash("; ".join(f"echo {name}.text > {name}" for name in names), "")
    log.bash(f"rm {' '.join(names[::2])}", "")
    log.save(claude)
    began = time.perf_counter()
    job = client.start(source_roots=[ROOT], claude_dir=claude, cutoff="none")
    assert len(client.report(client.wait(job.id).id)["files"]) == count // 2
    return time.perf_counter() - began


def run(scratch: Path) -> Iterator[Row]:
    image = Docker("bench").image(lambda _: None)
    usual, longer = session(scratch / "usual", 30), session(scratch / "longer", 300)
    targets = (scratch / f"out{number}" for number in itertools.count())
    with running_server(scratch) as address, Client(address) as client:
        replayed(client, usual, targets)
        ours, least = in_turns(
            lambda: replayed(client, usual, targets), lambda: floor(image, usual), rounds=5
        )
        work = "300 events with 30 commits, through a server"
        yield Row(work, "one container, one script", ours, least, "s", 1.5)
        yield Row(work, "a Docker call per step", ours, obvious(image, usual), "s", 0.1)
        more = replayed(client, longer, targets)
        yield Row("3,000 events with 300 commits", "300 events", more, ours, "s", 10)
        few, many = (_ignored_files(scratch / f"files{count}", count) for count in (500, 5000))
        large, small = (replayed(client, usual, targets, baseline) for baseline in (many, few))
        yield Row("300 events among 5,000 files", "among 500 files", large, small, "s", 2)
        large, small = (_many_paths(client, scratch / f"paths{n}", n) for n in (4000, 400))
        yield Row("4,000 paths in one command", "400 paths", large, small, "s", 11)
