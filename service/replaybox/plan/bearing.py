"""Which steps of other projects' sessions bear on this project.

A step bears on it if it works in it, names it or may change it, or makes what a later such step
takes from elsewhere. A prompt bears on it if its turn may have changed it. When unsure, a step
stays.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from fnmatch import fnmatchcase

from msgspec import Struct, field

from replaybox.core.patterns import regex
from replaybox.logs import events
from replaybox.logs.entries import COMMANDS, LogEntry
from replaybox.logs.paths import Roots, sandbox_path
from replaybox.logs.timeline import Timeline
from replaybox.logs.trim import Choice
from replaybox.plan.rules import classify
from replaybox.shell.footprint import script_footprints
from replaybox.shell.readers import read_only
from replaybox.shell.syntax import git_call, parse
from replaybox.shell.words import names

_COPIERS = names("cp mv rsync install cat tar zip unzip patch ditto")
# These read and write only what their words name.
_PLAIN = _COPIERS | names("git rm rmdir mkdir touch chmod ln sed tee echo printf curl wget")
_GIT_EXPORTS = names("archive bundle cat-file checkout-index diff format-patch push show subtree")
_GIT_SETTING = regex(r"\bconfig\s+--global\s+(?:user\.(?:name|email)|init\.|core\.)")
_SECRET_FILE = regex(
    r"(?i)(?:^|/)(?:\.env[^/]*|\.(?:npm|pypi|net)rc|id_[a-z0-9]+|[^/]*\.(?:env|pem|key|p12|tfvars)"
    r"|[^/]*(?:secret|cred(?:s|ential))[^/]*(?<!\.py)(?<!\.js)(?<!\.ts))$"
)
_FILE_NAME = regex(r"(<\s*)?((?:\$\{?HOME\}?|~)?[\w./*-]{0,200}[./][\w*-]{1,100})")
_HOME = regex(r"^\$\{?HOME\}?")
_WILD = regex(r"[*?\[{$]")
_MAY_LEAVE = regex(r"""\.\.|~|HOME|(?<![\w.*}-])/\w|:\\""")
_SHORT_ANSWER = 32  # characters, as in "yes, do it"


class _Step(Struct):
    """What an event names, as absolute paths or patterns."""

    cwd: str = ""
    text: str = ""  # a command
    changes: bool = False
    paths: set[str] = field(default_factory=set)
    copied: set[str] = field(default_factory=set)  # those that it takes as they are
    mentioned: set[str] = field(default_factory=set)  # in a script or a text
    expands: bool = False  # so what it mentions may be what it works on
    runs_in: set[str] = field(default_factory=set)  # the folders of its programs
    looks: list[set[str]] = field(default_factory=list)  # where each of its pipelines may read


class _Places:
    """Files, folders and patterns. A question costs only as much as its path is deep."""

    def __init__(self) -> None:
        self._patterns: dict[str, set[str]] = defaultdict(set)  # by the folder before a wildcard
        self._under: dict[str, set[str]] = defaultdict(set)

    def add(self, places: Iterable[str]) -> None:
        for place in places:
            wild = _WILD.search(place)
            fixed = posixpath.dirname(place[: wild.start()]) if wild else place
            self._patterns[fixed].add(place)
            for folder in _upwards(fixed):
                self._under[folder].add(place)

    def discard(self, path: str) -> None:
        self._patterns.get(path, set()).discard(path)
        for folder in _upwards(path):
            self._under.get(folder, set()).discard(path)

    def hold(self, path: str) -> bool:
        patterns = (one for folder in _upwards(path) for one in self._patterns.get(folder, ()))
        return any(_overlap(pattern, path) for pattern in patterns)

    def meet(self, place: str) -> bool:
        """Whether one holds this place, or lies in it."""
        wild = _WILD.search(place)
        fixed = posixpath.dirname(place[: wild.start()]) if wild else place
        return self.hold(place) or any(_overlap(place, one) for one in self._under.get(fixed, ()))


def choose(timeline: Timeline, project: Roots, foreign: Collection[str]) -> Choice:
    """What to keep of the `foreign` logs. `project` has all its names and worktrees."""
    return _Chooser(timeline, project, foreign).choose()


class _Chooser:
    def __init__(self, timeline: Timeline, project: Roots, foreign: Collection[str]) -> None:
        self._timeline, self._project, self._foreign = timeline, project, foreign
        self._choice, self._links = Choice(), _Places()
        relations = [(log.name, one) for log in timeline.logs for one in log.relations]
        links = (one for _, one in relations if one.kind == "link")
        self._links.add([one.old for one in links if self._inside(one.new)])
        # These times show what else the project is called, and that a log concerns it.
        self._relating = {
            (name, one.time)
            for name, one in relations
            if self._reaches(one.old) or self._reaches(one.new)
        }
        self._first_uses = {
            (log.name, time)
            for log in timeline.logs
            for place, time in log.first_use.items()
            if self._inside(place)
        }
        self._named, self._copied, self._near = _Places(), _Places(), _Places()

    def choose(self) -> Choice:
        timeline, choice = self._timeline, self._choice
        own = [log for log in timeline.logs if log.name not in self._foreign]
        shared = {entry.key for log in own for entry in log.entries}  # a fork holds copies
        for logged, tracked in (backup for log in own for backup in log.backups):
            choice.backups.add(
                (timeline.backups.path_of(logged, tracked), tracked.backup_file_name)
            )
        for log in timeline.logs:
            if log.name in self._foreign:
                choice.entries += [e for e in log.entries if e.key in shared or self._is_sign(e)]
                choice.statuses.update([log.name] if self._reaches(sandbox_path(log.start)) else [])
        kept = {entry.key for entry in choice.entries}
        touching, changing = self._find_touching()
        for index in reversed(range(len(timeline))):
            entry = timeline.entries[index]
            if entry.log not in self._foreign:
                if entry.kind in COMMANDS or entry.kind == "tool":
                    self._need_for_own(timeline[index])
                continue
            event = timeline[index]
            if isinstance(event, events.Snapshot):
                needed = (one for one in event.backups if self._is_needed(one.path))
                choice.backups.update((one.path, one.name) for one in needed)
            elif not isinstance(event, events.Prompt | events.Rewind):
                step = _step_of(event)
                if index in touching or entry.key in kept or self._supplies(event, step):
                    choice.entries.append(entry)
                    self._need(event, step)
        self._choose_prompts(touching, changing, shared)
        return choice

    def _is_sign(self, entry: LogEntry) -> bool:
        """Whether the log may concern the project only for this entry, event or not."""
        if entry.kind in COMMANDS:
            return (entry.log, entry.time) in self._relating
        if entry.kind.startswith("tool"):
            return (entry.log, entry.time) in self._first_uses
        return bool(entry.path) and self._inside(entry.path)

    def _inside(self, path: str) -> bool:
        return self._project.holds(path) or self._links.hold(path)

    def _reaches(self, place: str) -> bool:
        """Whether it is in the project or above it."""
        tops = self._project.spellings
        return self._inside(place) or any(_overlap(place.lower(), top.lower()) for top in tops)

    def _find_touching(self) -> tuple[set[int], set[int]]:
        """The foreign events that touch the project, and those of them that may change it."""
        timeline, touching, changing = self._timeline, set[int](), set[int]()
        scripts = _Places()  # files elsewhere that name the project, and could act on it
        for index, entry in enumerate(timeline.entries):
            if entry.log not in self._foreign:
                continue
            step = _step_of(event := timeline[index])
            if self._touches(event, step) or (
                step.runs_in and any(map(scripts.meet, step.paths | step.runs_in))
            ):
                touching.add(index)
                changing.update([index] if step.changes else [])
            if isinstance(event, events.Write):
                written, text = {event.path}, event.content
            elif isinstance(event, events.Edit):
                written, text = {event.path}, "\n".join(one.new for one in event.replacements)
            else:
                written, text = step.paths if "<<" in step.text else set(), step.text
            scripts.add(
                path
                for path in written
                if not path.endswith((".md", ".txt")) and not self._reaches(path)
                if self._project.named_in(text, posixpath.dirname(path))
                or self._project.named_in(text, entry.cwd)
            )
        return touching, changing

    def _touches(self, event: events.Event, step: _Step) -> bool:
        if isinstance(event, events.Listing):
            return bool(event.paths) and all(map(self._inside, event.paths))
        if not step.changes and self._also_shows_others(step):
            return False
        if step.text and (self._inside(step.cwd) or self._project.named_in(step.text, step.cwd)):
            return True
        if any(map(self._inside, step.paths | step.runs_in)):
            return True
        if not step.changes or not isinstance(event, events.Bash):
            return step.changes and any(map(self._reaches, step.paths))
        prints = script_footprints(step.text, step.cwd)
        places = step.paths.union(*(one.paths for one in prints))
        return (
            any(map(self._reaches, places | step.mentioned if step.expands else places))
            or any(map(self._inside, [*event.stale, *(one.path for one in event.diffs or ())]))
            or self._project.named_in(event.output, step.cwd)
            or _GIT_SETTING.search(step.text) is not None
        )

    def _also_shows_others(self, step: _Step) -> bool:
        """As `ls ../app; cat .env` does. Its output cannot be split, so none of it is sent."""
        secrets = filter(_SECRET_FILE.search, step.paths)
        return not all(map(self._inside, secrets)) or not all(
            any(map(self._reaches, places)) for places in step.looks
        )

    def _is_needed(self, path: str) -> bool:
        return self._named.hold(path) or (self._near.hold(path) and not _SECRET_FILE.search(path))

    def _supplies(self, event: events.Event, step: _Step) -> bool:
        """Whether it makes or shows a file that a later step takes."""
        if isinstance(event, events.FileCall | events.View):
            return self._is_needed(event.path)
        if not step.text:
            return any(map(self._named.hold, step.paths))
        if not step.changes:
            return False
        if any(map(self._named.meet, step.paths)):
            return True
        if any(map(_SECRET_FILE.search, step.paths)):
            return False
        return any(map(self._copied.meet, step.runs_in)) or any(
            map(self._near.hold, step.paths | step.runs_in)
        )

    def _need_for_own(self, event: events.Event) -> None:
        if (
            not isinstance(event, events.Bash)
            or _MAY_LEAVE.search(event.command)
            or not self._inside(event.cwd)
        ):
            self._need(event, _step_of(event))

    def _need(self, event: events.Event, step: _Step) -> None:
        def apart(places: Iterable[str]) -> set[str]:
            return {place for place in places if not self._reaches(place)}

        if isinstance(event, events.Write) and event.status is events.Status.OK:
            self._copied.discard(event.path)
        if not step.changes or isinstance(event, events.FileCall):
            return
        self._named.add(named := apart(step.paths))
        self._copied.add(apart(step.copied))
        self._near.add(apart(step.mentioned))
        if step.runs_in:
            # A program may read whatever is around it, or around the script that it runs.
            scripts = (path for path in named if re.search(r"\.(?:\w?sh|py|\w?js|ts|rb|pl)$", path))
            self._near.add(apart([*step.runs_in, *map(posixpath.dirname, scripts)]))

    def _choose_prompts(self, touching: set[int], changing: set[int], shared: set[str]) -> None:
        """Besides those that asked for a change, the ones that may complain of it."""
        timeline, choice = self._timeline, self._choice
        turns: dict[str, list[list[int]]] = defaultdict(lambda: [[]])
        for index, entry in enumerate(timeline.entries):
            if entry.log in self._foreign and entry.kind not in ("snapshot", "backup", "rewind"):
                turns[entry.session] += [[]] if entry.kind == "prompt" else []
                turns[entry.session][-1].append(index)
        for session in turns.values():
            changed = just_changed = False
            for turn in session:
                prompts = [i for i in turn if timeline.heads[i].kind is events.Prompt]
                steps = set(turn).difference(prompts)
                changes, looks = not steps.isdisjoint(changing), not steps.isdisjoint(touching)
                for index in prompts:
                    entry, prompt = timeline.entries[index], timeline[index]
                    assert isinstance(prompt, events.Prompt)
                    from_above = entry.log in choice.statuses
                    if (
                        changes
                        or entry.key in shared
                        or (looks and (changed or (from_above and steps <= touching)))
                        or (just_changed and not steps)
                    ):
                        choice.said.update(map(str.strip, prompt.text.split("\n")))
                        short = changes and len(prompt.text) <= _SHORT_ANSWER
                        choice.agreed.update([prompt.text] if short else [])
                changed, just_changed = changed or changes, changes


def _step_of(event: events.Event) -> _Step:
    if isinstance(event, events.Bash):
        return _read_command(event.command, event.cwd, classify(event).action == "execute")
    if isinstance(event, events.Change):
        step = _Step(event.cwd, event.command, changes=True)
        for effect in event.effects:
            if isinstance(effect, events.Unrun):
                step.text += f"\n{effect.command}"
                step.paths |= _read_command(effect.command, effect.path, True).paths
            else:
                step.paths |= {effect.path, getattr(effect, "to", effect.path)}
        return step
    if isinstance(event, events.FileCall | events.View | events.Absence):
        return _Step(changes=isinstance(event, events.FileCall), paths={event.path})
    return _Step()


def _read_command(command: str, cwd: str, changes: bool) -> _Step:
    def place(word: str, folder: str) -> str:
        return sandbox_path(_HOME.sub("~", word), folder)

    script, step = parse(command), _Step(cwd, command, changes)
    step.expands, folders = not all(part.literal for part in script.parts), set[str]()
    for part in script.parts:
        if part.program in ("cd", "pushd"):
            continue
        folders.add(folder := place(part.cwd or ".", cwd))
        step.paths.update(place(word, folder) for word in part.writes)
        words = () if part.program in ("echo", "printf") else part.argv[1:]
        if git := git_call(part):
            folder, words = place(git.directory or ".", folder), git.args
            step.paths.add(folder if git.subcommand in _GIT_EXPORTS else f"{folder}/.git")
        elif part.argv and part.program not in _PLAIN and not read_only(part):
            step.runs_in.add(folder)
            words = part.argv if "/" in part.argv[0] else words
        values = (word.partition("=")[2] if word.startswith("-") else word for word in words)
        paths = {place(word, folder) for word in values if word and "\n" not in word}
        step.paths |= paths
        if part.argv and not part.piped_in and part.program not in ("echo", "printf", "true"):
            step.looks.append(paths | {folder})
        step.copied |= paths if part.program in _COPIERS else set()
    if not script.understood or any(part.cwd is None or part.fed for part in script.parts):
        step.runs_in.add(cwd)
    for redirect, name in set(_FILE_NAME.findall(command)) if changes else ():
        found = step.paths if redirect or not script.understood else step.mentioned
        found.update(place(name, folder) for folder in folders or [cwd])
    return step


def _upwards(path: str) -> Iterator[str]:
    while path.strip("/"):
        yield path
        path = posixpath.dirname(path)
    yield "/"


def _overlap(pattern: str, path: str) -> bool:
    """Whether the pattern may stand for the path, for a folder above it or for a file in it."""
    pairs = zip(pattern.rstrip("/").split("/"), path.rstrip("/").split("/"), strict=False)
    return all(
        one == name or fnmatchcase(name, re.sub(r"\$.*|\{.*\}", "*", one)) for one, name in pairs
    )
