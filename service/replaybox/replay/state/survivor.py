"""All that a surviving repository holds, reachable or not, as it was given."""

from functools import cached_property

from msgspec import Struct

from replaybox.core.patterns import regex
from replaybox.core.tree import Tree
from replaybox.git.repository import LOOSE, Commit, ObjectCache, RefChange, Repository
from replaybox.git.salvage import Staged, staged_files

FOUND = "refs/replaybox/found"  # dropped commits that are offered, and no part of the result
STASH_PART = regex(r"(WIP on|On|index on|untracked files on) [^:]+: ")
_SHADOW = regex(r"refs/heads/entire/([0-9a-f]{7,40})(?:-([0-9a-f]{6}))?")
_MAIN_WORKTREE = "e3b0c4"  # Entire hashes a worktree's name, which for this one is empty


class Snapshot(Struct, frozen=True):
    """A commit that a tool made of the working tree."""

    time: int
    id: str
    base: str  # what was checked out
    previous: str  # the snapshot before it, or else the base
    source: str


def is_stash(commit: Commit) -> bool:
    return len(commit.parents) > 1 and STASH_PART.match(commit.subject) is not None


class Survivor:
    def __init__(self, tree: Tree, root: str, shared: ObjectCache) -> None:
        # Parsed objects are not shared, since each side must be able to tell what it lacks.
        cache = ObjectCache(shared.content)
        cache.packs = shared.packs
        self.tree, self.root, self._content = tree, root, shared.content
        self.repository = Repository(tree, cache, f"{root}/.git", root)

    @cached_property
    def moves(self) -> list[RefChange]:
        return self.repository.reflog("HEAD")

    @cached_property
    def commits(self) -> dict[str, Commit]:
        repository = self.repository
        logged = (name for one in self.moves for name in (one.old, one.new))
        names = repository.ancestry([*repository.tips(), *logged, *repository.stored_commits()])
        return {name: commit for name in names if (commit := repository.commit(name))}

    @cached_property
    def by_subject(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name, commit in self.commits.items():
            found.setdefault(commit.subject, []).append(name)
        return found

    @cached_property
    def dropped(self) -> dict[str, Commit]:
        """The commits that no ref reaches."""
        kept = set(self.repository.ancestry(self.repository.tips()))
        return {name: commit for name, commit in self.commits.items() if name not in kept}

    @cached_property
    def loose_ends(self) -> dict[str, Commit]:
        """The dropped commits on which no other builds, oldest first."""
        below = {parent for commit in self.dropped.values() for parent in commit.parents}
        ends = sorted(self.dropped.items(), key=lambda pair: (pair[1].committer.time, pair[0]))
        return {name: commit for name, commit in ends if name not in below}

    @cached_property
    def index(self) -> dict[str, Staged]:
        entry = self.tree.get(f"{self.root}/.git/index")
        return staged_files(self._content.get(entry.digest)) if entry and entry.digest else {}

    @cached_property
    def snapshots(self) -> list[Snapshot]:
        """Oldest first."""
        repository, found = self.repository, set[tuple[int, str, str, str]]()
        refs = repository.refs()
        alone = f"{repository.gitdir}/worktrees" not in self.tree
        for ref, tip in refs.items():
            if ref.startswith("refs/jj/keep/") and (commit := repository.commit(tip)):
                if len(commit.parents) < 2:
                    found.add((commit.committer.time, tip, "".join(commit.parents), "Jujutsu"))
            elif (shadow := _SHADOW.fullmatch(ref)) and (alone or shadow[2] == _MAIN_WORKTREE):
                if base := self.commit_named(shadow[1]):
                    for name in repository.ancestry([tip], [base]):
                        found.add((self.commits[name].committer.time, name, base, "Entire"))
        snapshots, last = [], dict[tuple[str, str], str]()
        for time, name, base, tool in sorted(found):
            source = f"{tool}'s snapshot {name[:7]}"
            snapshots.append(Snapshot(time, name, base, last.get((base, tool), base), source))
            last[base, tool] = name
        return snapshots

    def nameless(self, since: float) -> set[str]:
        """The blobs written from that time on to which no new tree and no index entry refers."""
        repository, blobs = self.repository, set[str]()
        named = {one.id for one in self.index.values()}
        for path, entry in self.tree.items():
            if (loose := LOOSE.fullmatch(path)) and entry.mtime_ns >= since * 1e9:
                name = loose[2] + loose[3]
                if repository.blob(name):
                    blobs.add(name)
                else:
                    named.update(item for _, item in repository.entries(name).values())
        return blobs - named

    def commit_named(self, prefix: str) -> str | None:
        found = [name for name in self.repository.starting(prefix) if self.repository.commit(name)]
        return found[0] if len(found) == 1 else None

    def blob_named(self, prefix: str) -> bytes | None:
        found = (self.repository.blob(name) for name in self.repository.starting(prefix))
        blobs = [data for data in found if data is not None]
        return blobs[0] if len(blobs) == 1 else None
