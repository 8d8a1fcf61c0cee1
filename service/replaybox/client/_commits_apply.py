"""Checks a chain that a server built, and moves the branch to it."""

import re
import shlex
import shutil
import subprocess
import time
from collections.abc import Collection
from dataclasses import replace
from itertools import count

from replaybox.client._commits_git import CheckoutState, Git
from replaybox.core.errors import BadInputError, ReplayboxError
from replaybox.local.errors import writing

# Git cannot change a branch and the index in one step, so a process of its own does both. It is in
# its own session and needs nothing more from us: killing the client cannot stop it half-way.
_SWITCH = """
trap '' HUP INT TERM PIPE
index=$1 prepared=$2 hash=$3 ref=$4 new=$5 old=$6 tags=$7
(set -C; : >"$index.lock") || { echo "Another git command is at work." >&2; exit 1; }
[ "$(git hash-object --no-filters "$index" 2>/dev/null)" = "$hash" ] &&
[ "$(git symbolic-ref -q HEAD || echo HEAD)" = "$ref" ] &&
printf %s "$tags" | git update-ref --stdin &&
git update-ref -m 'replaybox commits' "$ref" "$new" "$old" || {
    rm -f "$index.lock" "$prepared"
    exit 1
}
mv -f "$prepared" "$index" || moved=3
rm -f "$index.lock"
exit ${moved:-0}
"""


def receive(git: Git, baseline: str, tip: str, pack: bytes, author: str) -> None:
    """Take in the objects, if they are sound and make a straight line of the author's commits."""
    try:
        if not re.fullmatch("[0-9a-f]{40}", tip):
            raise ReplayboxError("Its last commit has no id.")
        git.run("index-pack", "--strict", "--stdin", stdin=pack)
        git.run("rev-list", "--objects", "--quiet", *span(baseline, tip))
        parent = baseline
        for name, parents, writer in log(git, baseline, tip, "%H", "%P", "%an <%ae>"):
            if (parents, writer) != (parent, author):
                raise ReplayboxError(f"Commit {name} has the wrong parent or author.")
            parent = name
        if parent != tip:
            raise ReplayboxError("It does not start from the baseline.")
    except ReplayboxError as error:
        raise ReplayboxError(
            f"The server sent an unsound chain, so nothing was changed. {error}", reason="BAD_CHAIN"
        ) from None


def span(baseline: str, tip: str) -> list[str]:
    return [tip, f"^{baseline}"] if baseline else [tip]


def log(git: Git, baseline: str, tip: str, *fields: str) -> list[list[str]]:
    """The fields of each commit that `tip` has and `baseline` lacks, oldest first."""
    if not tip:
        return []
    form = "--format=" + "%x00".join(fields)
    text = git.text("rev-list", "--reverse", "--topo-order", form, *span(baseline, tip), "--")
    return [line.split("\0") for line in text.split("\n")[1::2]]


def apply(
    git: Git, seen: CheckoutState, tip: str, withheld: Collection[str]
) -> tuple[str | None, str]:
    """Move the branch to `tip`: the working tree, but for `withheld`. Gives the tag and undo."""
    now = git.snapshot()
    if replace(now, index=seen.index) != seen:  # an editor may refresh the index at any time
        raise BadInputError(
            "HEAD, the index or a working file changed while the commits were being built, so "
            "nothing was applied. Run this again.",
            reason="STALE_HEAD",
        )
    git.hold_back(tip, withheld)
    stamp = time.strftime("replaybox-backup-%Y%m%d-%H%M%S")
    names = (f"{stamp}-{number}" if number > 1 else stamp for number in count(1))
    tag = next(name for name in names if not git.commit(name) and not git.commit(f"{name}-staged"))
    command = f"git -C {shlex.quote(str(git.top))}"
    tags = {tag: now.head} if now.head else {}
    undo = (
        [f"reset -q {tag}"] if now.head else [f"update-ref -d {shlex.quote(now.ref)}", "reset -q"]
    )
    if now.staged != git.tree(now.head):
        tags[f"{tag}-staged"] = git.new_commit(now.staged, now.head, "Keep what was staged")
        undo.append(f"read-tree {tag}-staged")

    wanted = "".join(f"{name}\n" for name in (*span(now.head, tip), *tags.values()))
    pack = git.run("pack-objects", "-q", "--revs", "--stdout", stdin=wanted.encode())
    git.run("index-pack", "--stdin", stdin=pack, real=True)
    prepared = git.own / f"replaybox-index-{tip}"
    with writing(prepared):
        shutil.copy2(git.index, prepared)
    creations = "".join(f"create refs/tags/{name} {value}\n" for name, value in tags.items())
    words = (git.own / "index", prepared, now.index, now.ref, tip, now.head, creations)
    # Not `run`, which would kill it on an interrupt.
    switch = subprocess.Popen(
        ["sh", "-c", _SWITCH, "sh", *words],
        cwd=git.top,
        env=git.env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        start_new_session=True,
    )
    cause = switch.communicate()[1].decode(errors="replace").strip()
    if switch.returncode:
        prepared.unlink(missing_ok=True)
        if git.commit(now.ref) == tip:
            raise ReplayboxError(
                f"The branch moved, but its index was not renewed. Run `{command} reset`. {cause}"
            )
        raise BadInputError(
            f"The branch was not moved. {cause or 'The repository changed at the last moment.'}\n"
            "Run this again once no other git command is at work.",
            reason="STALE_HEAD",
        )
    return tag if now.head else None, " && ".join(f"{command} {step}" for step in undo)
