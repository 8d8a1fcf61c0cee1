"""Works out in memory what a commit would be with other files, so that few are tried for real."""

from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase

from msgspec.structs import replace

from replaybox.core.objects import object_id
from replaybox.git.diffstat import count_lines
from replaybox.git.output import printed_commits, totals
from replaybox.git.repository import FOLDER, Commit, Repository, find_repository
from replaybox.git.trees import encode_tree
from replaybox.replay.commits.rewrite import store
from replaybox.replay.evidence.lookahead import Guess
from replaybox.replay.files.workspace import within
from replaybox.replay.state.attempt import Attempt, BashStep, place_of
from replaybox.replay.state.context import ReplayContext
from replaybox.shell.readers import read_only
from replaybox.shell.syntax import git_call
from replaybox.shell.words import split

_MAX_SIZE = 1 << 20  # of a file whose lines are counted here
_COMMIT_VALUED = "-m --message -F --file -C -c --author --date --trailer --cleanup --fixup --squash"

Item = tuple[int, str] | None  # a mode and an id


class Rehearsal:
    """The one commit that an attempt made, by a command that only stages and commits."""

    def __init__(
        self,
        context: ReplayContext,
        attempt: Attempt,
        repository: Repository,
        places: Sequence[tuple[str, bool]],
    ) -> None:
        self._context, self._attempt, self._repository = context, attempt, repository
        self._places, self._head = places, repository.head()
        self.stages = bool(places)  # else no change to a working file can reach the commit
        commit = repository.commit(self._head)
        assert commit is not None
        self._commit: Commit = commit
        self._parent = next(iter(commit.parents), None)
        self._shifts: dict[str, list[int]] = {}

    def takes(self, guess: Guess) -> bool:
        """Whether the guess could make a difference to the commit."""
        if _is_rule(guess) and any(self._context.space.kind(p) != "file" for p, _ in self._places):
            return True
        tracked = self._repository.lookup(self._head, guess.path) is not None
        if not tracked and guess.path in self._attempt.before:
            return False  # the command had it and left it out
        return any(
            (tracked or new_too) and (within(guess.path, place) or fnmatchcase(guess.path, place))
            for place, new_too in self._places
        )

    def can_rate(self, selection: Sequence[Guess]) -> bool:
        """Not where git converts files, follows renames or takes in other files as a result."""
        attempt, space = self._attempt, self._context.space
        rules = space.bytes_of(attempt.before.get(f"{self._repository.work}/.gitattributes"))
        for guess in selection:
            if _is_rule(guess):
                return False
            data = space.bytes_of(guess.entry) or b""
            if len(data) > _MAX_SIZE or (b"\r" in data and (rules or self._context.clues.autocrlf)):
                return False
            new = self._repository.lookup(self._parent, guess.path) is None
            if (new or guess.entry is None) and self._may_rename():
                return False
        return True

    def totals(self, selection: Sequence[Guess]) -> list[int]:
        """Files, insertions and deletions. The last two may both be off by the same number."""
        rows = [totals(self._attempt.output) or (0, 0, 0), *map(self._shift, selection)]
        return [sum(column) for column in zip(*rows, strict=True)]

    def ask(self, selection: Sequence[Guess], question: Callable[[Attempt], bool | None]) -> bool:
        """Put a question about the attempt as it would be, while the tree holds its commit."""
        attempt, repository, space = self._attempt, self._repository, self._context.space
        items = {guess.path[len(repository.work) + 1 :]: self._item(guess) for guess in selection}
        tree = _patched(repository, self._commit.tree, items) or object_id(b"tree", b"")
        if tree == self._commit.tree:
            return False
        name = store(
            self._context, repository, b"commit", replace(self._commit, tree=tree).encode()
        )
        path, output = repository.loose_path(name), attempt.output
        for line in printed_commits(output):
            output = output.replace(line.id, name[: len(line.id)])
        outcome = replace(
            attempt.outcome, output=output.encode(), changes={path: space.entry(path)}
        )
        answer = question(replace(attempt, outcome=outcome))
        space.place(path, None)
        return bool(answer)

    def _may_rename(self) -> bool:
        return " rename " in self._attempt.output or " delete mode " in self._attempt.output

    def _item(self, guess: Guess) -> Item:
        if guess.entry is None:
            return None
        mode = 0o100755 if guess.entry.mode & 0o100 else 0o100644
        if self._context.timeline.machine.platform == "windows":  # where git ignores modes
            mode = (self._repository.lookup(self._head, guess.path) or (0o100644,))[0]
        return mode, self._context.objects.blob_id(guess.entry)

    def _shift(self, guess: Guess) -> list[int]:
        if guess.path not in self._shifts:
            repository = self._repository
            old, ours = (repository.lookup(c, guess.path) for c in (self._parent, self._head))
            was, data = (repository.blob(item[1] if item else None) or b"" for item in (old, ours))
            guessed = self._context.space.bytes_of(guess.entry) or b""
            with_it = (self._item(guess) != old, *count_lines(was, guessed))
            without = (ours != old, *count_lines(was, data))
            self._shifts[guess.path] = [a - b for a, b in zip(with_it, without, strict=True)]
        return self._shifts[guess.path]


def rehearse(context: ReplayContext, step: BashStep, attempt: Attempt) -> Rehearsal | None:
    """None if the command does more than that, so that only running it can tell."""
    places, folders = list[tuple[str, bool]](), []
    for part in step.script.parts:
        call = git_call(part)
        if read_only(part) or (call and call.subcommand in ("push", "tag")):
            continue
        if call is None or call.subcommand not in ("add", "commit"):
            return None
        adds = call.subcommand == "add"
        given = split(call.args, "" if adds else _COMMIT_VALUED, clusters=True)
        unknown = any(word in part.expanding or word[:1] == ":" for word in given.operands)
        if unknown or part.cwd is None or part.fed or call.directory in part.expanding:
            return None
        if given.has("--pathspec-from-file --chmod -f --force" + (" -N" if adds else "")):
            return None
        folder = place_of(step.event, part, call.directory)
        folders += [] if adds else [folder]
        new_too = adds and not given.has("-u --update")
        for word in given.operands:
            named = place_of(step.event, part, f"{folder}/{word}" if word[:1] != "/" else word)
            places.append((context.space.resolve(named), new_too))
        if not given.operands and (adds or given.has("-a --all")):
            places.append(("/", new_too))
    if not step.script.understood or len(folders) != 1:
        return None
    repository = find_repository(attempt.after, context.objects, folders[0])
    head = repository.head() if repository else None
    if not (repository and head and repository.commit(head)):
        return None
    made_here = repository.loose_path(head) in attempt.outcome.changes
    return Rehearsal(context, attempt, repository, places) if made_here else None


def _is_rule(guess: Guess) -> bool:
    """Whether it tells git how to treat other files."""
    return "/.git/" in guess.path or guess.path.endswith(("/.gitignore", "/.gitattributes"))


def _patched(repository: Repository, tree: str | None, items: Mapping[str, Item]) -> str | None:
    """The id that a tree would have with these files set or removed; None if it is left empty."""
    entries: dict[str, Item] = dict(repository.entries(tree)) if tree else {}
    folders: dict[str, dict[str, Item]] = {}
    for path, item in items.items():
        first, _, rest = path.partition("/")
        if rest:
            folders.setdefault(first, {})[rest] = item
        else:
            entries[first] = item
    for name, inner in folders.items():
        old = entries.get(name)
        subtree = _patched(repository, old[1] if old else None, inner)
        entries[name] = (FOLDER, subtree) if subtree else None
    kept = {name: item for name, item in entries.items() if item}
    return object_id(b"tree", encode_tree(kept)) if kept else None
