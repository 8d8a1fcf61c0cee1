"""What the logged output gives away about the history: ids, people, zones and settings."""

import itertools
import re
from collections import Counter
from datetime import datetime
from weakref import WeakKeyDictionary

from msgspec import Struct, field

from replaybox.core.patterns import regex
from replaybox.git.output import Printed, printed_commits
from replaybox.logs.events import Bash, Status
from replaybox.logs.timeline import Timeline
from replaybox.replay.state import listings
from replaybox.replay.state.listings import Listing

HEX = regex(r"(?<![\w-])[0-9a-f]{7,40}(?![\w-])")
_PERSON = regex(r"^ ?(?:Author|Commit|Committer): +(.+ <[^<>\n]*>)\s*$", re.M)
_ZONE = regex(r"\d\d:\d\d:\d\d(?: \d{4})? ([+-])(\d\d)([0-5]\d)\b")
_EMAIL = regex(r"[\w.+-]+@[\w-]+(?:\.[\w-]+)*")
_CREATED = regex(r"^ create mode \d+ (.+)$", re.M)


class Clues(Struct):
    printed: dict[int, list[Printed]] = field(default_factory=dict)  # by event
    subjects: dict[str, str] = field(default_factory=dict)  # by id, as long as it was printed
    ids: dict[str, str] = field(default_factory=dict)  # first seven digits -> the longest seen
    sighted: dict[str, int] = field(default_factory=dict)  # first seven digits -> first event
    parents: dict[str, str] = field(default_factory=dict)  # the next older one in a listing
    children: dict[str, str] = field(default_factory=dict)  # the next newer one
    listings: dict[int, Listing] = field(default_factory=dict)  # by event, in order
    dates: dict[str, tuple[str, datetime]] = field(default_factory=dict)  # with the author
    summarised: dict[str, str] = field(default_factory=dict)  # id -> the branch of its summary
    unnamed: set[int] = field(default_factory=set)  # events that commit, and show no subject
    forge: list[str] = field(default_factory=list)  # commands that open a pull request
    commands: dict[int, str] = field(default_factory=dict)  # those that may have run git
    configured: list[str] = field(default_factory=list)  # identities shown by `git config`
    authors: Counter[str] = field(default_factory=Counter)
    names: list[str] = field(default_factory=list)
    emails: list[str] = field(default_factory=list)
    zones: Counter[int] = field(default_factory=Counter)  # minutes east of UTC
    created: set[str] = field(default_factory=set)  # relative paths that a commit added
    default_branch: str = ""
    autocrlf: bool = False

    def ids_for(self, subject: str) -> list[str]:
        shown = self.subjects.items()
        return [self.ids[short] for short, text in shown if listings.fits(text, subject)]


_GATHERED: WeakKeyDictionary[Timeline, Clues] = WeakKeyDictionary()


def gather(timeline: Timeline) -> Clues:
    """To be read only: every copy of a replay shares them."""
    if timeline not in _GATHERED:
        _GATHERED[timeline] = _gather(timeline)
    return _GATHERED[timeline]


def _gather(timeline: Timeline) -> Clues:
    clues = Clues()
    for index, head in enumerate(timeline.heads):
        if head.kind is not Bash:
            continue
        event = timeline[index]
        assert isinstance(event, Bash)
        if event.status is not Status.DENIED:
            _read_command(clues, index, event)
    for summary in timeline.machine.git_status:
        clues.names += re.findall(r"^Git user: (.+)$", summary, re.M)
        _read_ids(clues, len(timeline), summary)
        ids = [short for short, _ in listings.listed_commits(summary)]
        clues.parents = dict(itertools.pairwise(ids)) | clues.parents
        branch = "".join(re.findall(r"^Current branch: (\S+)$", summary, re.M)[:1])
        clues.summarised = dict.fromkeys(ids, branch) | clues.summarised
        # A summary has no place in the timeline. It counts last if it goes on from the last one.
        last = next(reversed(clues.listings.values()), None)
        if last and last.ids[0] in ids[1:]:
            clues.listings[len(timeline)] = Listing(tuple(ids), last.folder, branch or last.branch)
    clues.children = {parent: child for child, parent in clues.parents.items()}
    return clues


def _read_command(clues: Clues, index: int, event: Bash) -> None:
    output, command = event.output, event.command
    uses_git = re.search(r"\b(git|jj)\b", command) is not None
    if "pr create" in command:
        clues.forge.append(command)
    # Where git is not named, only a script can have committed; `cat` may show such a line too.
    if (printed := printed_commits(output)) and not re.match(r"(cat|grep|tail|head) ", command):
        clues.printed[index] = printed
        clues.created.update(_CREATED.findall(output))
    elif not uses_git:
        if re.search(r" (-m|--message|--title) ", command):
            clues.commands[index] = command  # a wrapper may commit
        return
    clues.commands[index] = command
    _read_ids(clues, index, f"{output}\n{event.commit}")
    if not printed and event.status is Status.OK and listings.hides_message(event):
        clues.unnamed.add(index)
    clues.dates |= listings.dated_commits(output)
    if listing := listings.find_listing(event):
        clues.parents.update(itertools.pairwise(listing.ids))
        clues.listings[index] = listing
    if index in clues.printed and (folder := listings.committed_in(event)):
        # A commit announces the tip, and surely names its branch.
        ids = listing.ids if listing else (printed[-1].id[:7],)
        branch = "" if "HEAD" in printed[-1].branch else printed[-1].branch
        clues.listings[index] = Listing(ids, folder, branch)
    for commit in printed:
        clues.subjects[commit.id[:7]] = commit.subject
    clues.authors.update(_PERSON.findall(output))
    for sign, hours, minutes in _ZONE.findall(output):
        clues.zones[int(f"{sign}1") * (int(hours) * 60 + int(minutes))] += 1
    clues.autocrlf |= "LF will be replaced by CRLF" in output
    if not clues.default_branch:
        hint = re.search(r"Using '(\S+)' as the name|On branch (\S+)\n\nNo commits yet", output)
        roots = [commit.branch for commit in printed if commit.root]
        clues.default_branch = hint[1] or hint[2] if hint else next(iter(roots), "")
    if "config" in command:
        _read_config(clues, command, output)


def _read_ids(clues: Clues, index: int, output: str) -> None:
    for name in HEX.findall(re.sub(r"(?m)^(index |[-+ ](?![ *|\\/])).*", "", output)):
        clues.sighted.setdefault(name[:7], index)
        if len(name) > len(clues.ids.get(name[:7], "")):
            clues.ids[name[:7]] = name
    for short, subject in listings.listed_commits(output):
        known = clues.subjects.get(short)
        whole = known and listings.is_cut(known) and not listings.is_cut(subject)
        if short in clues.ids and (known is None or whole):
            clues.subjects[short] = subject


def _read_config(clues: Clues, command: str, output: str) -> None:
    """`git config user.name && git config user.email` prints two bare lines; --list, pairs."""
    names = re.findall(r"^(?:user\.name[= ]|Name: *)(.+)$", output, re.M)
    lines = output.split("\n")
    for number, line in enumerate(lines):
        found = _EMAIL.search(line)
        if not found or ("user.email" not in line and "user.email" not in command):
            continue
        if found[0] == line.strip() and "user.name" in command:
            step = -1 if command.index("user.name") < command.index("user.email") else 1
            names += lines[number + step : number + step + 1]
        elif "user.email" not in line and "mail:" not in line and found[0] != line.strip():
            continue
        clues.emails.append(found[0])
        clues.configured += [f"{name.strip()} <{found[0]}>" for name in names[-1:]]
    if not names and "user.name" in command and len(lines) == 1 and output and "@" not in output:
        names = lines
    clues.names += [name.strip() for name in names]
