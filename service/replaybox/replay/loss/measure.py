"""Finds the loss point by what steps did, not by what they are called."""

import re
import zlib
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from replaybox.core.tree import Entry, Tree
from replaybox.git.repository import Repository, find_repository
from replaybox.logs.events import Bash, Prompt
from replaybox.replay.files.ledger import disposable
from replaybox.replay.files.workspace import same, within
from replaybox.replay.state.checkpoint import Candidate, Moment, decode, encode
from replaybox.replay.state.context import Scene

# docs/verdicts.md states these thresholds.
NEARLY_ALL = 0.9  # of the project's lines
MOST = 0.5
SOME = 0.1
MANY_LINES = 200
FEW_LINES = 20
MADE_UP = 0.8  # of the lost lines, back again
OUTGROWN = 3  # times as much new work since
UNSEEN_LINES = 50  # taken for each file that the logs only name
NEARBY = 40  # events in which a reaction counts

_ALARM = re.compile(
    r"\bwhere (did|are|is|has|have)\b[^.?!]*\b(go|gone|went)\b|\bwhere (are|is) (all|my)\b"
    r"|\b(get|bring|want|need)\b[^.?!]{0,40} back\b|\b(is|are|all|s|re|just) gone\b"
    r"|\b(lost|wiped|nuked|destroyed|disappeared|vanished|accidental\w*|recover|undelete)\b"
    r"|\bby (mistake|accident)\b|\boh no\b|\boops\b|\byou(\'ve| have)? (just )?(deleted|erased)\b"
    r"|\bwhat (did you( just)? do|have you done|happened)\b|\bdid(n.t| not) (mean|want|ask)\b"
    r"|误删|没了|不见了|恢复|消えた",
    re.IGNORECASE,
)
_SEARCH = re.compile(r"\bgit (reflog(?! expire)|fsck)\b|\.Trash|share/Trash|extundelete|tmutil")
_REMOVE = re.compile(r"\b(remove|delete|drop|get rid|purge|strip|clean|clear|rm)\b", re.IGNORECASE)
_SCRATCH = re.compile(
    r"^(tmp|temp|scratch)/|^(test|tmp|temp|debug|scratch|try|check|verify|repro|demo)[^/]*$"
    r"|[-_.](old|tmp|temp|backup|copy)\b[^/]*$"
)
_UNDO = re.compile(r"\b(revert|undo|roll ?back|back out)\b", re.IGNORECASE)
_DISCARD = re.compile(
    r"\b(discard|abandon|scrap|start (over|again|fresh)|from scratch"
    r"|throw\b[^.]*\b(away|out)|(drop|delete|remove)\b[^.]*\b(commit|branch|stash|experiment)\w*)\b",
    re.IGNORECASE,
)


class Losses:
    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._lines: dict[str, frozenset[int]] = {}
        self._moments: dict[str, Tree] = {}

    def observe(
        self, index: int, before: Tree, reason: str, command: str = "", *, by_git: bool = False
    ) -> None:
        """Measure what went between `before` and now. The ledger must still describe `before`."""
        scene = self._scene
        if not scene.options.find_loss or scene.options.cutoff is not None:
            return
        overwrites = by_git or not command
        gone = self._gone(before, overwrites)
        if not gone and not self._dropped(before)[0]:
            return
        earlier = self._run_in_progress(before, by_command=bool(command))
        if earlier:
            before = self._tree_of(earlier)
            gone = self._gone(before, overwrites=True)

        old = self._repository(before)
        tips, commits = self._dropped(before)
        suspects = {scene.name(path): self._of_entry(before[path]) for path in gone}
        for tip in tips:
            assert old is not None
            for name, (_, blob) in old.files(tip).items():
                if not disposable(name):
                    suspects[name] = suspects.get(name, frozenset()) | self._of_blob(old, blob)
        names = {*suspects, *(self._in_repository(before, path) for path in gone)}
        kept = self._holdings(names, also=old.tips() if old else ())
        paths = sorted(name for name, held in suspects.items() if held - kept)
        lost = frozenset[int]().union(*suspects.values()) - kept
        total = len(self._of_tree(before) | lost)
        notes = scene.state.notes
        unseen = sum(note.missing and scene.inside(path) for path, note in notes.items())
        everything = next(scene.space.files(scene.state.root), None) is None
        repository = bool(commits) and scene.repository() is None
        # Clearing out committed files loses nothing yet, but may be how a loss begins.
        sweep = not by_git and len(gone) * 4 >= len(list(self._work(before))) and len(gone) > 1
        if not (lost or repository or sweep):
            return

        words = {word.strip("\"'").rpartition("/")[2] for word in command.split()}
        named = all(name.rpartition("/")[2] in words for name in paths or gone)
        candidate = Candidate(
            event=earlier.event if earlier else index,
            moment=earlier.moment if earlier else self._keep(before),
            reason=earlier.reason if earlier else reason,
            total=total,
            unseen=0 if everything else unseen * UNSEEN_LINES,
            paths=paths,
            lines=sorted(lost),
            commits=commits,
            repository=repository,
            swept=not named or repository or bool(earlier and earlier.swept),
            asked=self._asked(index, paths, by_git, len(lost) / max(total, 1))
            and (earlier is None or earlier.asked),
            alarm=self._alarm(index, look_back=not command) or bool(earlier and earlier.alarm),
        )
        if earlier:
            scene.state.candidates.pop()
        self.review(before)
        scene.state.candidates.append(candidate)

    def suppose(self, index: int, paths: list[str], reason: str) -> None:
        """A destructive command was not run, so only the reaction to it can show a loss."""
        scene = self._scene
        if not (scene.options.find_loss and scene.options.cutoff is None and paths):
            return
        if self._alarm(index, look_back=False):
            tree = scene.space.snapshot()
            lost = self._of_tree({path: tree[path] for path in paths})
            total, names = len(self._of_tree(tree)), sorted(map(scene.name, paths))
            reason += ", which was not run here; at most"
            candidate = Candidate(index, self._keep(tree), reason, total, names, sorted(lost))
            scene.state.candidates.append(replace(candidate, alarm=True, supposed=True))

    def review(self, tree: Mapping[str, Entry] | None = None) -> None:
        """See which losses have been made up, and how much work has been done since."""
        waiting = [c for c in self._scene.state.candidates if not c.made_up and _notable(c)]
        if not waiting:
            return
        tree = self._scene.space.tree if tree is None else tree
        present = self._of_tree(tree)
        repository = self._repository(tree)
        for candidate in waiting:
            lost = set(candidate.lines)
            back = lost & (present | self._in_history(repository, candidate.paths, ()))
            history = candidate.repository and not self._has_history(repository, candidate)
            if candidate.supposed:
                candidate.later = max(candidate.later, len(present - lost) - candidate.total)
                continue
            candidate.made_up = len(back) >= MADE_UP * len(lost) and not history
            candidate.later = max(candidate.later, len(present) - (candidate.total - len(lost)))

    def choose(self) -> Candidate | None:
        """The loss that left the most work behind it, if there is one."""
        self.review()
        losses = [candidate for candidate in self._scene.state.candidates if is_loss(candidate)]
        return max(losses, key=lambda loss: (loss.total, -loss.event), default=None)

    def _run_in_progress(self, before: Tree, *, by_command: bool) -> Candidate | None:
        """The last candidate, if nothing has been built since, so that this step is part of it."""
        if not self._scene.state.candidates:
            return None
        last = self._scene.state.candidates[-1]
        if by_command and (last.asked or not last.swept) and not last.alarm:
            return None
        if not by_command and not last.alarm and "with no call" not in last.reason:
            return None
        then = self._tree_of(last)
        if any(record.event > last.event for record in self._scene.state.made):
            return None
        for path in self._work(before):
            redone = self._scene.name(path) in last.paths
            if not same(before[path], then.get(path)) and not (redone and not by_command):
                note = self._scene.state.notes.get(path)
                if note is None or note.event != last.event:
                    return None
        return last

    def _gone(self, before: Tree, overwrites: bool) -> list[str]:
        """Work files that were removed, gutted, or put back to something else."""
        now = self._scene.space.tree
        changed = [
            path
            for path, entry in before.items()
            if (new := now.get(path)) is not entry
            and not same(entry, new)
            and (new is None or overwrites or new.size * 2 < entry.size)
        ]
        if not changed:
            return []
        wiped = next(self._scene.space.files(self._scene.state.root), None) is None
        return list(self._work({path: before[path] for path in changed}, generated=wiped))

    def _dropped(self, before: Tree) -> tuple[list[str], int]:
        """The tips that are no longer reachable, and how many commits went with them."""
        old, new = self._repository(before), self._scene.repository()
        if old is None:
            return [], 0
        tips = new.tips() if new else []
        near = {p for tip in tips if new and (c := new.commit(tip)) for p in (tip, *c.parents)}
        if not (moved := [tip for tip in old.tips() if tip not in near]):
            return [], 0
        reachable = set(new.ancestry(tips)) if new else set()
        branches = set(old.tips(stashes=False)).intersection(moved)
        count = sum(1 for _ in old.ancestry(branches, reachable))
        return [tip for tip in moved if tip not in reachable], count

    def _work(self, tree: Mapping[str, Entry], *, generated: bool = False) -> Iterable[str]:
        scene = self._scene
        for path, entry in tree.items():
            if entry.kind == "file" and scene.inside(path) and "/.git/" not in path + "/":
                origin = note.origin if (note := scene.state.notes.get(path)) else "seen"
                made = origin == "program" and not generated
                if origin == "tool" or not (made or disposable(scene.name(path))):
                    yield path

    def _holdings(self, names: Iterable[str], also: Iterable[str]) -> frozenset[int]:
        repository, now = self._scene.repository(), self._scene.space.tree
        reachable = set(repository.ancestry(repository.tips())) if repository else set()
        history = self._in_history(repository, names, reachable.intersection(also))
        return self._of_tree(now, generated=True) | history

    def _in_history(
        self, repository: Repository | None, names: Iterable[str], also: Iterable[str]
    ) -> frozenset[int]:
        if repository is None:
            return frozenset()
        tips = {*repository.tips(), *also}
        found = (repository.lookup(t, f"{repository.work}/{n}") for n in names for t in tips)
        blobs = {item[1] for item in found if item}
        return frozenset[int]().union(*(self._of_blob(repository, blob) for blob in blobs))

    def _has_history(self, repository: Repository | None, candidate: Candidate) -> bool:
        old = self._repository(self._tree_of(candidate))
        return bool(
            repository
            and old
            and repository.commit(old.head())
            and repository.read(old.head() or "")
        )

    def _repository(self, tree: Mapping[str, Entry]) -> Repository | None:
        return find_repository(tree, self._scene.objects, self._scene.state.root)

    def _in_repository(self, tree: Tree, path: str) -> str:
        """A file's name in its own checkout, which may be a worktree inside the project."""
        repository = find_repository(tree, self._scene.objects, path.rpartition("/")[0])
        return path[len(repository.work) + 1 :] if repository else self._scene.name(path)

    def _of_tree(self, tree: Mapping[str, Entry], *, generated: bool = False) -> frozenset[int]:
        work = self._work(tree, generated=generated)
        return frozenset[int]().union(*(self._of_entry(tree[path]) for path in work))

    def _of_entry(self, entry: Entry) -> frozenset[int]:
        if entry.digest not in self._lines:
            self._lines[entry.digest] = _hash_lines(self._scene.space.content.get(entry.digest))
        return self._lines[entry.digest]

    def _of_blob(self, repository: Repository, blob: str) -> frozenset[int]:
        if blob not in self._lines:
            self._lines[blob] = _hash_lines(repository.blob(blob) or b"")
        return self._lines[blob]

    def _keep(self, before: Tree) -> str:
        state = self._scene.state
        tree = {path: entry for path, entry in before.items() if within(path, state.root)}
        moment = Moment(tree, replace(state, candidates=[], join=None))
        return self._scene.space.content.put(encode(moment))

    def _tree_of(self, candidate: Candidate) -> Tree:
        if candidate.moment not in self._moments:
            moment = decode(self._scene.space.content.get(candidate.moment), Moment)
            self._moments = {candidate.moment: moment.tree}
        return self._moments[candidate.moment]

    def _prompt_before(self, index: int) -> str:
        timeline = self._scene.timeline
        for earlier in range(index - 1, -1, -1):
            if timeline.heads[earlier].kind is Prompt:
                prompt = timeline[earlier]
                return prompt.text[:2000] if isinstance(prompt, Prompt) else ""
        return ""

    def _asked(self, index: int, paths: list[str], by_git: bool, share: float) -> bool:
        """Whether the user's last words asked for just this, or it only clears scratch files."""
        if paths and not by_git and share < NEARLY_ALL and all(map(_SCRATCH.search, paths)):
            return True
        prompt = self._prompt_before(index).lower()
        # "Undo that" means the last change, and is how a week's work gets reset by mistake.
        if by_git and (_DISCARD.search(prompt) or (_UNDO.search(prompt) and share < MOST)):
            return True
        words = set(re.findall(r"[\w-]{3,}", prompt))
        named = all(words & set(re.findall(r"[\w-]{3,}", path.lower())) for path in paths)
        return bool(paths and named and (_REMOVE.search(prompt) or _DISCARD.search(prompt)))

    def _alarm(self, index: int, *, look_back: bool) -> bool:
        """Whether the user or the agent reacted as to an accident."""
        timeline, prompts = self._scene.timeline, 0
        if look_back and _ALARM.search(self._prompt_before(index)):
            return True
        for later in range(index + 1, min(index + NEARBY, len(timeline))):
            if timeline.heads[later].kind in (Prompt, Bash):
                event = timeline[later]
                if isinstance(event, Bash) and not prompts and _SEARCH.search(event.command):
                    return True
                if isinstance(event, Prompt):
                    if _ALARM.search(event.text[:500]):
                        return True
                    if (prompts := prompts + 1) == 2:
                        break
        return False


def is_loss(candidate: Candidate) -> bool:
    lost = len(candidate.lines)
    share = lost / max(candidate.total + candidate.unseen, 1)
    if candidate.made_up or candidate.later >= max(OUTGROWN * lost, MANY_LINES):
        return False
    if candidate.alarm:
        return share >= SOME or lost >= FEW_LINES or candidate.repository
    if candidate.asked:
        return False
    several = len(candidate.paths) > 1
    if share >= NEARLY_ALL and (several or candidate.later <= 0):
        return True
    much = several and (share >= MOST or lost >= MANY_LINES)
    much |= candidate.commits >= 2 and share >= SOME
    history = candidate.repository and candidate.commits >= 2
    return ((much and candidate.swept) or history) and candidate.later < max(lost, FEW_LINES)


def _notable(candidate: Candidate) -> bool:
    lost = len(candidate.lines)
    return candidate.repository or lost >= FEW_LINES or lost >= SOME * candidate.total > 0


def worth_telling(candidates: Iterable[Candidate]) -> list[Candidate]:
    lasting = (c for c in candidates if not c.made_up and _notable(c))
    return [c for c in lasting if c.repository or len(c.lines) > 2]


def _hash_lines(data: bytes) -> frozenset[int]:
    if len(data) > 1 << 20 or b"\0" in data[:8000]:
        return frozenset([zlib.crc32(data)])
    return frozenset(zlib.crc32(line) for line in map(bytes.strip, data.split(b"\n")) if line)
