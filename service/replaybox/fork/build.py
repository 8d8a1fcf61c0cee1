"""Makes a fork from a step of a finished recovery and this machine's logs."""

import os
import stat
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from replaybox.client import BadInputError, Client, FileVersion
from replaybox.fork import instructions
from replaybox.fork.instructions import USER
from replaybox.fork.values import Action, Fork
from replaybox.local.errors import reading
from replaybox.logs.context import Context, read_context
from replaybox.logs.discover import Archived, find_logs
from replaybox.logs.paths import sandbox_path

_NAMED = 5


def build(
    client: Client,
    job: str,
    session: str,
    step: int,
    claude: Path,
    folders: Sequence[Path],
    archive: Sequence[Archived],
) -> Fork:
    """The last three say where the recovery's logs came from."""
    roots = client.get(job).source_roots
    held = {file.path: file for file in client.files_before(job, step)}
    steps = client.steps(job)
    chosen = next(each for each in steps if each.number == step)
    if chosen.session != session:
        raise BadInputError(
            f"Step {step} belongs to session {chosen.session}. Name that one, or choose a step "
            f"from `replaybox replay {session}`.",
            reason="NO_SUCH_STEP",
        )
    with reading(claude):
        logs = find_logs(claude, roots, folders, archive)
    if not (source := logs.get(chosen.log)):
        raise BadInputError(
            f"The log of step {step} is not on this machine or in the archive. Name its folder "
            "with --logs-dir.",
            reason="NO_LOGS",
        )
    with reading(Path(chosen.log)), source.open("rb") as stream:
        context = read_context(stream, chosen.line, is_prompt=chosen.tool == "Prompt")
    reply = (s.number for s in steps if s.log == chosen.log and s.line in context.reply_lines)
    start = min([step, *reply])
    notes = context.notes
    if chosen.tool == "Prompt":
        notes.append(f"Step {step} is a prompt, so it is sent, and the answer to it is compared.")
    if start < step:
        held = {file.path: file for file in client.files_before(job, start)}
        notes.append(f"The model chose steps {start} and {step} at once, so it sees neither.")
    moment = max(start - 1, steps[0].number)
    cwd = context.cwd or roots[0]
    root = next((r for r in roots if name_in(cwd, [r]) is not None), roots[0])

    def at_step(name: str) -> str | None:
        file, when = held.get(name), moment
        if file and file.state == "unknown":  # the next look at it is the best there is
            first = next((v for v in client.file_versions(job, name) if v.mode), None)
            if first and first.step and first.step.tool in ("View", "Snapshot"):
                file, when = first, first.step.number
                notes.append(f"{name} is taken as step {when} found it.")
        if file and stat.S_ISLNK(file.mode):
            target = os.fsdecode(client.read_file(job, file.path, step=when).content or b"")
            file = held.get(os.path.normpath(os.path.join(os.path.dirname(name), target)))
        if not file or not stat.S_ISREG(file.mode):
            return None
        data = client.read_file(job, file.path, step=when).content or b""
        return data.decode("utf-8-sig", "replace").replace("\r\n", "\n")

    logged = {_name(path, roots, context): text for path, text in context.files.items()}
    names = [*logged, *filter(instructions.is_instruction, held)]
    files = instructions.with_imports(names, lambda n: logged[n] if n in logged else at_step(n))
    unseen = [n for n in files if n not in logged and not instructions.skill_name(n)]
    if context.logs_files and unseen:
        notes.append(f"In the project at this step, but not yet loaded then: {_some(unseen)}.")
    today = _today(root, context, {*files, *held})
    if today:
        notes.append(f"Taken as they are today, for want of their old text: {_some(list(today))}.")
    elif not context.logs_files:
        notes.append("This session's client did not log which instruction files it loaded.")
    block = context.action
    fork = Fork(
        session=session,
        step=step,
        start=start,
        root=root,
        cwd=cwd,
        history=tuple(context.messages),
        recorded=Action(block.get("name", ""), block.get("input") or {}, block.get("text", "")),
        instructions=today | files,
        model=context.model,
    )
    return replace(fork, notes=(*notes, *_doubts(list(held.values()))))


def name_in(path: str, roots: Sequence[str]) -> str | None:
    """Relative to the project, if it lies there."""
    for root in map(sandbox_path, roots):
        if f"{sandbox_path(path)}/".startswith(f"{root}/"):
            return sandbox_path(path)[len(root) + 1 :]
    return None


def _name(path: str, roots: Sequence[str], context: Context) -> str:
    if path in context.user_files:
        path = sandbox_path(path)
        tops = (sandbox_path(p) for p in context.user_files)
        homes = [p.removesuffix("CLAUDE.md") for p in tops if p.endswith("/CLAUDE.md")]
        homes += [path.partition("/rules/")[0] + "/"] * ("/rules/" in path)
        if home := min(filter(path.startswith, homes), key=len, default=""):
            return USER + path.removeprefix(home)
    return name_in(path, roots) or sandbox_path(path)


def _today(root: str, context: Context, known: set[str]) -> dict[str, str]:
    """What was probably there, though neither the log nor the replay has it."""
    now = instructions.present(Path(root))
    if context.logs_files:
        now = {n: text for n, text in now.items() if instructions.skill_name(n) in context.skills}
    return {name: text for name, text in now.items() if name not in known}


def _doubts(files: Sequence[FileVersion]) -> list[str]:
    return [
        f"Files that were {state} at this step: {_some(names)}."
        for state in ("doubtful", "unknown")
        if (names := [file.path for file in files if file.state == state])
    ]


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return ", ".join(names[:_NAMED]) + more
