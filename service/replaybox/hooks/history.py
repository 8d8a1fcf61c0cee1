"""What a rewrite of git's history would take. The repository is read as data, by libgit2."""

import os
from collections.abc import Sequence
from contextlib import suppress

import pygit2
from pygit2.enums import FileStatus, SortMode

from replaybox.shell.words import split


def setting_of(key: str, folder: str) -> str:
    with suppress(pygit2.GitError, OSError, KeyError, ValueError):
        found = pygit2.discover_repository(folder)
        config = pygit2.Repository(found).config if found else pygit2.Config.get_global_config()
        return config[key] or ""
    return ""


def paths_that_are(kind: str, start: str) -> list[str]:
    """Ignored, untracked, or tracked and changed, in the repository that holds `start`."""
    try:
        repository = pygit2.Repository(start if os.path.isdir(start) else os.path.dirname(start))
        found = repository.status(untracked_files="normal", ignored=kind == "ignored")
    except (pygit2.GitError, OSError, KeyError, ValueError):
        return [start]
    kinds: dict[int, str] = {FileStatus.IGNORED: "ignored", FileStatus.WT_NEW: "untracked"}
    return [
        os.path.normpath(os.path.join(repository.workdir, path))
        for path, status in found.items()
        if kinds.get(status, "tracked") == kind
    ]


def at_stake(kind: str, name: str, folder: str, args: Sequence[str]) -> str:
    """A sentence. Its figures are left out if the repository cannot be read."""
    effect, count = _KINDS[kind]
    opening = f"`git {name}` {effect}".replace("git bfg", "bfg")
    with suppress(pygit2.GitError, OSError, KeyError, ValueError):
        return f"{opening} {count(pygit2.Repository(folder), args)}".rstrip()
    return opening


def _tips(repository: pygit2.Repository, prefix: str = "refs/") -> list[pygit2.Oid]:
    tips = []
    for name in repository.references:
        with suppress(pygit2.GitError, KeyError, ValueError):
            if name.startswith(prefix):
                tips.append(repository.references[name].peel(pygit2.Commit).id)
    return tips


def _commits(
    repository: pygit2.Repository, tips: Sequence[pygit2.Oid], hidden: Sequence[pygit2.Oid] = ()
) -> str:
    """How many the tips reach and `hidden` does not, with the newest subjects."""
    walker = repository.walk(None, SortMode.TIME)
    for tip in tips:
        walker.push(tip)
    for tip in hidden:
        walker.hide(tip)
    count, shown = 0, []
    for count, commit in enumerate(walker, 1):
        if count <= 3:
            subject = commit.raw_message.partition(b"\n")[0].decode(errors="replace")
            shown.append(f"{str(commit.id)[:7]} {subject[:50]!r}")
    more = ", ..." if count > 3 else ""
    return f"{count:,} ({', '.join(shown)}{more})" if count else "none"


def _filtered(repository: pygit2.Repository, _: Sequence[str]) -> str:
    tips, pushed = _tips(repository), _tips(repository, "refs/remotes/")
    return f"Commits that no remote is known to have: {_commits(repository, tips, pushed)}."


def _expired(repository: pygit2.Repository, _: Sequence[str]) -> str:
    logged = {
        commit
        for name in ("HEAD", *repository.references)
        for entry in repository.references[name].log()
        for commit in (entry.oid_old, entry.oid_new)
        if commit in repository
    }
    only = _commits(repository, list(logged), _tips(repository))
    return f"Commits that only the reflogs hold: {only}."


def _overwritten(repository: pygit2.Repository, args: Sequence[str]) -> str:
    given = split(args, "-o --push-option --repo", clusters=True)
    if given.has("--mirror --all --tags"):
        return ""
    remote, *specs = given.operands or ("",)
    sentences = []
    for spec in specs or ["HEAD"]:
        ours, _, theirs = spec.removeprefix("+").partition(":")
        branch = repository.head.shorthand if ours == "HEAD" else ours
        name = f"{remote or 'origin'}/{(theirs or branch).removeprefix('refs/heads/')}"
        if not remote and (upstream := repository.branches[branch].upstream):
            name = upstream.shorthand
        old, new = (repository.revparse_single(n).peel(pygit2.Commit).id for n in (name, ours))
        lost = _commits(repository, [old], [new])
        sentences.append(f"Commits that {name} would lose, as of the last fetch: {lost}.")
    return " ".join(sentences)


_KINDS = {
    "filter": (
        "rewrites history: commits get new ids, and the files that it filters out go "
        "from the working tree too.",
        _filtered,
    ),
    "reflog": (
        "erases reflogs, git's way back to stashes and to commits that were reset or amended.",
        _expired,
    ),
    "push": (
        "here is a forced push. It replaces the remote's history, which no snapshot holds.",
        _overwritten,
    ),
}
