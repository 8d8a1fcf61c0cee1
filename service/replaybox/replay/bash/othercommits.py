"""Makes the commits that the sandbox cannot: of Jujutsu, of a wrapper, or where git failed."""

import re

from msgspec.structs import replace

from replaybox.core.patterns import regex
from replaybox.logs.events import Status
from replaybox.replay.bash import preconditions
from replaybox.replay.commits import making
from replaybox.replay.commits.rewrite import rewrite
from replaybox.replay.evidence import commit_checks
from replaybox.replay.state.attempt import BashStep, place_of
from replaybox.replay.state.context import ReplayContext
from replaybox.replay.state.listings import fits
from replaybox.shell.messages import message_of
from replaybox.shell.readers import read_only
from replaybox.shell.syntax import Part, git_call
from replaybox.shell.words import Arguments, names, split

_VALUED = "-m --message --title --body -R --repository --repo -r --revision --from --into -C"
_COMMITS = regex(r"commit|\b(ci|push|ship|save|land|checkpoint)\b")
_SAYS_SO = regex(r"\bcommit(ted)?\b|\bpush(ed)?\b", re.I)
_NOT_WRAPPERS = names("git gh glab hub docker podman svn hg fossil python python3")
_PARENT = regex(r"^Parent commit[^:\n]*: \w+ ([0-9a-f]{8})", re.M)


def follow(context: ReplayContext, step: BashStep) -> None:
    """Commit the whole tree where Jujutsu or a wrapper did, unless the sandbox has."""
    made = context.state.commits.made
    if step.event.status is not Status.OK or (
        made and made[-1].event == step.index and not made[-1].unlogged
    ):
        return
    for part in step.script.parts:
        if not part.argv or part.program in _NOT_WRAPPERS or part.cwd is None:
            continue
        given = split(part.argv[1:], _VALUED)
        if not _is_in_project(context, step, part, given):
            continue
        message = message_of(given, part, step.text)
        if part.program == "jj":
            if not re.search(r"^Error: ", step.event.output, re.M):
                _follow_jujutsu(context, step, given, message)
        elif message and not read_only(part) and _wraps_commit(context, step, part, given, message):
            logged = context.clues.printed.get(step.index)
            _commit(context, step, message, logged[0].id if logged else "", f"`{part.program}`")


def keep_unreproduced(context: ReplayContext, step: BashStep) -> None:
    """The log announces commits that the sandbox could not make."""
    parts = [p for p in step.script.parts if (c := git_call(p)) and c.subcommand == "commit"]
    for part, line in zip(parts, context.clues.printed.get(step.index, ()), strict=False):
        call = git_call(part)
        assert call is not None
        folder = place_of(step.event, part, call.directory)
        if context.inside(folder) and context.checkout_of(folder) == context.state.root:
            given = split(call.args, "-m --message", clusters=True)
            message = message_of(given, part, step.text) or line.subject
            by = "a command that could not be reproduced"
            _commit(context, step, message, line.id, by, amend=given.has("--amend"))


def _is_in_project(context: ReplayContext, step: BashStep, part: Part, given: Arguments) -> bool:
    named = given.values("-R --repository --repo -C")
    folder = place_of(step.event, part, named[0] if named else "")
    if named or folder == context.state.root or not context.inside(folder):
        return folder == context.state.root
    hidden = context.name(folder).startswith(".")  # where tools keep repositories of their own
    return not hidden and context.checkout_of(folder) == context.state.root


def _wraps_commit(
    context: ReplayContext, step: BashStep, part: Part, given: Arguments, message: str
) -> bool:
    """Its words must speak of committing, and some output must bear that out."""
    if given.has("--dry-run --help") or not _COMMITS.search(
        " ".join([part.program, *given.operands[:2]])
    ):
        return False
    subject = message.partition("\n")[0]
    listed = any(fits(shown, subject) for shown in context.clues.subjects.values())
    return listed or _SAYS_SO.search(step.event.output) is not None


def _follow_jujutsu(context: ReplayContext, step: BashStep, given: Arguments, message: str) -> None:
    """A described working copy is a commit already, which stays open until the next begins."""
    commits = context.state.commits
    verb, *rest = given.operands or ("",)
    revision = "".join(given.values("-r --revision") or rest[:1]) or "@"
    parent = found[1] if (found := _PARENT.search(step.event.output)) else ""
    was_open = commits.open
    if verb in ("commit", "ci") and (message or was_open):
        _commit(context, step, message, parent, "`jj`", amend=was_open)
        commits.open = False
    elif verb in ("describe", "desc") and message and revision == "@":
        _commit(context, step, message, "", "`jj`", amend=was_open)
        commits.open = True
    elif verb in ("describe", "desc") and message and revision == "@-" and not was_open:
        _commit(context, step, message, parent, "`jj`", amend=True, reword=True)
    elif verb == "new":
        if was_open:
            _commit(context, step, "", parent, "`jj`", amend=True)
        if message:
            _commit(context, step, message, "", "`jj`")
        commits.open = bool(message)
    elif verb == "squash" and not was_open and not given.has("-r --revision --from --into"):
        if _PARENT.search(step.event.output) and (message or context.repository()):
            last = commits.made[-1].subject if commits.made else ""
            if last and last in step.event.output:
                _commit(context, step, message, parent, "`jj`", amend=True)


def _commit(
    context: ReplayContext,
    step: BashStep,
    message: str,
    logged: str,
    by: str,
    *,
    amend: bool = False,
    reword: bool = False,
) -> None:
    """Without a message, an amended commit keeps its own."""
    if context.repository() is None:
        preconditions.create_repository(context, step.index, step.event)
        if context.repository() is None:
            return
    preconditions.add_older_files(context)
    repository = making.project(context)
    head = repository.head()
    old = repository.commit(head)
    record = next((one for one in context.state.commits.made if one.id == head), None)
    files = making.files_of(context, head) if reword else making.working_files(context)
    new = making.draft(context, files, (head,) if head else (), message, step.event.ended)
    repeated = old is not None and (old.subject, old.tree) == (new.subject, new.tree)
    if (amend or repeated) and old and record and not record.proven:
        new = replace(old, tree=new.tree, rest=new.rest if message else old.rest)
        rewrite(context, making.project(context), {record.id: new})
        record.subject, record.logged, record.true_id = new.subject, logged or record.logged, ""
        making.reset_index(context)
    elif message:
        new = replace(new, parents=old.parents) if amend and old else new
        record = making.keep(context, step.index, new, logged)
        record.why = f"{by} made it, so it holds the whole tree as it was known at that call"
        making.advance(context, making.project(context).branch() or "HEAD", record.id)
    if not reword:
        staging = BashStep(step.index, step.event, "git add -A")
        commit_checks.note_staging(context, staging)
        context.state.commits.adds.clear()
