"""Makes the copy of a half deleted repository one that git accepts."""

import re

from replaybox.core.patterns import regex
from replaybox.git import salvage
from replaybox.git.repository import LOOSE, ObjectCache, Repository
from replaybox.replay.commits.rewrite import store
from replaybox.replay.state.context import ReplayContext
from replaybox.replay.state.survivor import STASH_PART, Survivor

_HEAD = regex(rb"(ref: refs/\S+|[0-9a-f]{40})\s*")
_CONFIG = b"[core]\n\trepositoryformatversion = 0\n\tfilemode = true\n\tbare = false\n"
_PACKED = regex(rb"(?m)^(?:# pack-refs .*|[0-9a-f]{40} refs/\S+|\^[0-9a-f]{40})\r?\n")
_TOOLS = ("refs/heads/entire/", "refs/jj/", "refs/notes/", "refs/stash")


def mend(context: ReplayContext) -> None:
    """A whole repository is left as it is."""
    space, gitdir = context.space, f"{context.state.root}/.git"
    if space.kind(gitdir) != "dir":
        return
    faults = [*_mend_objects(context, gitdir), *_mend_files(context, gitdir)]
    faults += _mend_refs(context, gitdir)
    faults += _supply_blobs(context)
    if faults:
        for cache in ("objects/info/commit-graph", "objects/info/commit-graphs"):
            space.place(f"{gitdir}/{cache}", None)
        space.place(f"{gitdir}/objects/pack/multi-pack-index", None)
        context.remark(
            f"The surviving .git is damaged ({', '.join(dict.fromkeys(faults))}), so a mended "
            "copy was read. `git fsck` lists what its history still lacks.",
            asks=True,
        )


def _open(context: ReplayContext) -> Survivor:
    return Survivor(
        context.space.snapshot(), context.state.root, ObjectCache(context.space.content)
    )


def _mend_objects(context: ReplayContext, gitdir: str) -> list[str]:
    space, faults, broken = context.space, [], []
    for path in space.under(f"{gitdir}/objects"):
        if (loose := LOOSE.fullmatch(path)) and space.kind(path) == "file":
            if not salvage.is_sound(loose[2] + loose[3], space.read(path) or b""):
                space.place(path, None)
                faults.append("corrupt objects")
        elif path.endswith(".pack") and (pack := space.read(path)) is not None:
            index = f"{path[:-4]}idx"
            listing, whole = space.read(index) or b"", salvage.is_sealed(pack)
            if whole and salvage.is_sealed(listing) and listing[-40:-20] == pack[-20:]:
                continue
            if whole and (made := salvage.index_of(pack)):
                space.write(index, made, 0o444)
                faults.append("a pack without its index")
                continue
            for ending in ("pack", "idx", "rev", "bitmap", "mtimes"):
                space.place(path[:-4] + ending, None)
            broken.append(pack)
            faults.append("a corrupt pack")
    for path in space.under(f"{gitdir}/objects/pack"):
        if path.endswith(".idx") and not space.kind(f"{path[:-3]}pack"):
            space.place(path, None)
            faults.append("a lost pack")
    repository = Repository(space.tree, context.objects, gitdir)
    for pack in broken:
        for kind, data in salvage.objects_in(pack):
            store(context, repository, kind, data)
    return faults


def _mend_files(context: ReplayContext, gitdir: str) -> list[str]:
    space, faults = context.space, []
    for folder in ("objects", "refs"):  # an archive may leave out empty ones
        space.make_folder(f"{gitdir}/{folder}")
    if b"\0" in (config := space.read(f"{gitdir}/config") or b"") or not config:
        space.write(f"{gitdir}/config", _CONFIG)
        faults.append("no config")
    index = space.read(f"{gitdir}/index")
    unsummed = index and index.startswith(b"DIRC") and index.endswith(bytes(20))  # skipHash
    if index is not None and not (unsummed or salvage.is_sealed(index)):
        space.place(f"{gitdir}/index", None)
        faults.append("a corrupt index")
    packed = space.read(f"{gitdir}/packed-refs") or b""
    if (lines := b"".join(_PACKED.findall(packed))) != packed:
        space.write(f"{gitdir}/packed-refs", lines)
        faults.append("corrupt refs")
    return faults


def _mend_refs(context: ReplayContext, gitdir: str) -> list[str]:
    space, faults = context.space, []
    repository = _open(context).repository
    refs = repository.refs()
    # Git removes a ref's log with the ref, so a log that is left names a lost one.
    logged = (p for p in space.under(f"{gitdir}/logs/refs") if space.kind(p) == "file")
    names = {path[len(gitdir) + 6 :] for path in logged} | refs.keys()
    names |= {
        p[len(gitdir) + 1 :] for p in space.under(f"{gitdir}/refs") if space.kind(p) == "file"
    }
    for ref in sorted(names):
        path = f"{gitdir}/{ref}"
        if ref in refs and repository.has(refs[ref]):
            continue
        if (space.read(path) or b"").startswith(b"ref: ") or ref.endswith(("/HEAD", ".lock")):
            continue
        if "/." in ref or not salvage.is_safe(ref) or space.kind(path) == "dir":
            continue
        space.place(path, None)
        if packed := space.read(f"{gitdir}/packed-refs"):
            line = rb"(?m)^\w{40} %s\r?\n(\^.*\n)?" % re.escape(ref.encode(errors="replace"))
            space.write(f"{gitdir}/packed-refs", re.sub(line, b"", packed))
        if tip := _last_logged(repository, ref):
            space.write(path, f"{tip}\n".encode())
        faults.append("lost refs")
    return faults + _mend_head(context, gitdir, damaged=bool(faults))


def _last_logged(repository: Repository, ref: str) -> str | None:
    values = (name for one in reversed(repository.reflog(ref)) for name in (one.new, one.old))
    return next(filter(repository.commit, values), None)


def _mend_head(context: ReplayContext, gitdir: str, *, damaged: bool) -> list[str]:
    space, survivor = context.space, _open(context)
    repository = survivor.repository
    named = _HEAD.fullmatch(space.read(f"{gitdir}/HEAD") or b"") is not None
    if named and repository.commit(repository.head()):
        return []
    refs = {r: tip for r, tip in repository.refs().items() if not r.startswith(_TOOLS)}
    branches = {r: tip for r, tip in refs.items() if r.startswith("refs/heads/")}
    if named and repository.branch() and branches and not damaged:
        return []  # a branch that has no commit yet
    tip = _last_logged(repository, "HEAD")
    branch = repository.branch() if named else ""
    if not branch:
        moves = [
            m.action.split()[-1] for m in repository.reflog("HEAD") if "moving from" in m.action
        ]
        printed = [lines[-1].branch for lines in context.clues.printed.values()]
        likely = [f"refs/heads/{n}" for n in (*moves[-1:], *printed[-1:], "main", "master")]
        likely = [ref for ref in likely if salvage.is_safe(ref) and " " not in ref]
        fitting = [r for r in (*likely, *branches) if r in branches and tip in (None, branches[r])]
        branch = next(iter(fitting), likely[0])
    if branch not in branches:
        ends = [n for n, c in survivor.loose_ends.items() if not STASH_PART.match(c.subject)]
        ends = [n for n in ends if "Entire-Session:" not in survivor.commits[n].rest]
        remote = refs.get(branch.replace("refs/heads/", "refs/remotes/origin/", 1))
        tip = tip or (ends[-1] if ends else remote)
        if tip is None and named and repository.branch():
            return []  # a new repository
        if tip and salvage.is_safe(branch):
            space.write(f"{gitdir}/{branch}", f"{tip}\n".encode())
    space.write(f"{gitdir}/HEAD", f"ref: {branch}\n".encode(errors="surrogateescape"))
    return ["lost refs" if named else "no HEAD"]


def _supply_blobs(context: ReplayContext) -> list[str]:
    """A working file may be the last copy of a blob that HEAD or the index needs."""
    space, survivor = context.space, _open(context)
    repository = survivor.repository
    wanted = {(name, item[1]) for name, item in repository.files(repository.head()).items()}
    wanted |= {(name, one.id) for name, one in survivor.index.items()}
    lacking = sorted(pair for pair in wanted if not repository.has(pair[1]))
    for name, blob in lacking:
        entry = space.entry(f"{survivor.root}/{name}")
        if entry and entry.kind == "file" and context.objects.blob_id(entry) == blob:
            store(context, repository, b"blob", space.bytes_of(entry) or b"")
    return ["lost objects"] if lacking else []
