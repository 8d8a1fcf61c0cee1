"""Makes commits and moves branches in memory, which costs no run of the sandbox."""

import io
import re
from collections.abc import Collection, Mapping
from functools import partial
from hashlib import sha1
from typing import TypeAlias

from dulwich.index import IndexEntry, write_index_dict
from dulwich.objects import ObjectID

from replaybox.core.objects import bytes_of, object_id, text_of
from replaybox.core.tree import Entry
from replaybox.git.repository import SUBMODULE, Commit, Repository, Signature
from replaybox.git.trees import Files, flatten, write_tree
from replaybox.replay.commits.identities import identities, zones
from replaybox.replay.commits.proof import zone_text
from replaybox.replay.commits.rewrite import store
from replaybox.replay.state.commits import ReplayedCommit
from replaybox.replay.state.context import ReplayContext

Changes: TypeAlias = dict[str, Entry | None]  # by absolute path
LINK = 0o120000


def project(context: ReplayContext) -> Repository:
    """The project's repository as it is now. A write or a run outdates an earlier one."""
    repository = context.repository()
    assert repository is not None
    return repository


def files_of(context: ReplayContext, name: str | None) -> Files:
    repository = project(context)
    commit = repository.commit(name)
    return flatten(repository, commit.tree) if commit else {}


def item_of(context: ReplayContext, entry: Entry | None) -> tuple[int, str] | None:
    """The mode and id that git gives a working file."""
    if entry is None or entry.kind == "dir":
        return None
    mode = LINK if entry.kind == "link" else 0o100755 if entry.mode & 0o100 else 0o100644
    return mode, context.objects.blob_id(entry)


def entry_of(context: ReplayContext, item: tuple[int, str] | None) -> Entry | None:
    return entry_in(context, project(context), item)


def entry_in(
    context: ReplayContext, repository: Repository, item: tuple[int, str] | None
) -> Entry | None:
    data = repository.blob(item[1]) if item else None
    if item is None or data is None:
        return None
    if item[0] == LINK:
        return Entry("link", 0o777, target=text_of(data))
    return Entry("file", item[0] & 0o777, 0, len(data), context.space.content.put(data))


def working_files(
    context: ReplayContext,
    *,
    untracked: bool = True,
    left_out: Collection[str] = (),
    instead: Mapping[str, Entry | None] | None = None,
) -> Files:
    """What committing the whole working tree would hold. `left_out` names files and folders/."""
    repository, instead = project(context), instead or {}
    work, files = repository.work, files_of(context, repository.head())
    folders = tuple(name for name in left_out if name.endswith("/"))
    held = {path[len(work) + 1 :] for path in (*context.space.files(work), *instead)}
    for name in sorted(files.keys() | held if untracked else files):
        path, old = f"{work}/{name}", files.get(name)
        entry = instead[path] if path in instead else context.space.entry(path)
        item = item_of(context, entry)
        if item == old or name in left_out or name.startswith(folders):
            continue
        if item is None or entry is None:
            if old and old[0] != SUBMODULE and not context.ledger.is_missing(path):
                del files[name]
        elif old or not (context.is_disposable(path) or context.checkout_of(path) != work):
            stored = not context.clues.autocrlf and context.space.kind(
                repository.loose_path(item[1])
            )
            files[name] = item if stored else (item[0], _store_blob(context, repository, entry))
    return files


def _store_blob(context: ReplayContext, repository: Repository, entry: Entry) -> str:
    data = context.space.bytes_of(entry) or bytes_of(entry.target)
    if context.clues.autocrlf and b"\0" not in data:
        data = data.replace(b"\r\n", b"\n")
    name = object_id(b"blob", data)
    return name if repository.read(name) else store(context, repository, b"blob", data)


def draft(
    context: ReplayContext, files: Files, parents: tuple[str, ...], message: str, when: float
) -> Commit:
    """A commit of these files. Its tree is stored, and it is not."""
    tree = write_tree(files, partial(store, context, project(context)))
    who = Signature(identities(context)[0], int(when), zone_text(zones(context, when)[0]))
    text = re.sub(r"(?m)[ \t]+$", "", message.replace("\0", "")).strip()
    return Commit(tree, parents, who, who, f"\n{text}\n")


def keep(context: ReplayContext, index: int, commit: Commit, logged: str) -> ReplayedCommit:
    """Store the commit and record it. No branch holds it yet."""
    repository = project(context)
    name = store(context, repository, b"commit", commit.encode())
    record = ReplayedCommit(name, repository.gitdir, index, commit.subject, logged=logged)
    record.refuted = True
    if len(full := context.clues.ids.get(logged[:7], "")) == 40:
        record.true_id = full
    context.state.commits.made.append(record)
    return record


def point(context: ReplayContext, ref: str, name: str) -> None:
    """Point a ref, or HEAD, at a commit or at `ref: ...`."""
    if ".." not in ref:
        context.space.write(f"{project(context).gitdir}/{ref}", f"{name}\n".encode())


def advance(context: ReplayContext, ref: str, name: str) -> None:
    """Move a branch. If it is checked out, the index follows and the working files stay."""
    repository = project(context)
    checked_out = ref == (repository.branch() or "HEAD")
    old, new = repository.commit(repository.head()), repository.commit(name)
    point(context, ref, name)
    if checked_out and new and not (old and old.tree == new.tree):
        reset_index(context)


def reset_index(context: ReplayContext) -> None:
    repository, data = project(context), io.BytesIO()
    entries = {
        bytes_of(name): IndexEntry(0, 0, 0, 0, mode, 0, 0, 0, ObjectID(blob.encode()))
        for name, (mode, blob) in files_of(context, repository.head()).items()
    }
    write_index_dict(data, dict(entries))
    listing = data.getvalue()
    context.space.write(f"{repository.gitdir}/index", listing + sha1(listing).digest())
    context.space.rewritten = True  # git has yet to look at the files


def changes_between(context: ReplayContext, old: Files, new: Files) -> Changes:
    """What a checkout would do. A file that has changed since `old` stays as it is."""
    work, changes = project(context).work, Changes()
    for name in sorted(old.keys() | new.keys()):
        path = f"{work}/{name}"
        if old.get(name) != new.get(name) and not {".git", ".."} & set(name.split("/")):
            if item_of(context, context.space.entry(path)) == old.get(name):
                if context.space.kind(path) != "dir":
                    changes[path] = entry_of(context, new.get(name))
    return changes
