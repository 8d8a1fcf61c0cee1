"""Turns what a replay knows into its report."""

from datetime import UTC, datetime
from typing import Any

from replaybox.core.tree import subtree
from replaybox.replay.bash.handcommits import unlogged_child
from replaybox.replay.files import lines
from replaybox.replay.state.checkpoint import Candidate, Note
from replaybox.replay.state.context import Scene
from replaybox.replay.state.options import Options

VERSION = 1
Json = dict[str, Any]
_MAX_FRAGMENTS = 20


def iso(time: float | None) -> str | None:
    if time is None:
        return None
    return datetime.fromtimestamp(time, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"


def outline(root: str, total: int, events: range, options: Options) -> Json:
    """The keys that every report has."""
    return {
        "version": VERSION,
        "status": "complete",
        "root": root,
        "events": {"total": total, "first": events.start, "end": events.stop},
        "window": {"start": iso(options.start), "cutoff": iso(options.cutoff)},
        "halt": None,
        "loss": None,
        "files": {},
        "commits": [],
    }


def findings(scene: Scene, end: int) -> Json:
    """The verdicts on the scene's tree, which is the project before event `end`."""
    state = scene.state
    files = _files(scene, end)
    cost: dict[str, list[str]] = {program: [] for program in state.absent}
    for path, note in sorted(state.notes.items()):
        if note.doubt and note.doubt.program in cost and scene.name(path) in files:
            cost[note.doubt.program].append(scene.name(path))
    remarks = list(state.remarks)
    if state.inherited and not state.base and not state.inherited_tips:
        remarks.append("The project held files that the logs did not make; others may never show.")
    return {
        "files": files,
        "commits": _commits(scene, end),
        "halts": [{"event": h.event, "reason": h.reason, "action": h.action} for h in state.halts],
        "missing_programs": [{"program": name, "files": paths} for name, paths in cost.items()],
        "next_steps": [{"command": c, "reason": why} for c, why in state.restores.items()],
        "notes": remarks,
    }


def describe_loss(scene: Scene, loss: Candidate) -> Json:
    def count(number: int, noun: str) -> str:
        return f"{number} {noun}{'s' * (number != 1)}"

    parts = [f"{count(len(loss.lines), 'line')} in {count(len(loss.paths), 'file')}"] * bool(
        loss.lines
    )
    parts += [count(loss.commits, "commit")] * bool(loss.commits)
    return {
        "event": loss.event,
        "time": iso(scene.timeline.heads[loss.event].time),
        "reason": f"{loss.reason}: {' and '.join(parts)} lost",
        "later_events": scene.events.stop - loss.event - 1,
        "files": loss.paths,
    }


def _files(scene: Scene, end: int) -> dict[str, Json]:
    state, files = scene.state, {}
    tree = subtree(scene.space.tree, state.root)
    for name, entry in tree.items():
        if entry.kind != "dir" and ".git" not in name.split("/"):
            note = state.notes.get(f"{state.root}/{name}") or Note(-1, "made by git", "command")
            files[name] = _present(scene, note, end)
    for path, note in state.notes.items():
        name = scene.name(path)
        if note.doubt is None or not scene.inside(path) or name in files or "/.git/" in path:
            continue
        folder = name == "." or name in tree
        if not folder or note.doubt.program:
            files[name + "/" * folder] = _verdict("missing", note.doubt.reason, note.doubt.event)
            files[name + "/" * folder]["fragments"] = _fragments(note)
    return dict(sorted(files.items()))


def _present(scene: Scene, note: Note, end: int) -> Json:
    if note.doubt:
        return _verdict("doubtful", note.doubt.reason, note.doubt.event)
    if note.exact:
        return _verdict("verified", note.reason, note.event)
    if note.appended and scene.state.inherited and not scene.state.inherited_tips:
        reason = "a command appended to it, and it may have held more than the logs show"
        return _verdict("doubtful", reason, note.event)
    if note.foresight >= end:
        return _verdict("doubtful", "its content was only seen after the loss", note.foresight)
    return _verdict("replayed", note.reason, note.event)


def _verdict(verdict: str, reason: str, event: int) -> Json:
    return {"verdict": verdict, "reason": reason, "event": event if event >= 0 else None}


def _fragments(note: Note) -> list[Json]:
    if note.sketch is None:
        return []
    placed = [{"line": w.start, "text": "\n".join(w.lines)} for w in lines.runs(note.sketch)]
    return [*placed, *({"line": None, "text": t} for t in note.sketch.scraps[-_MAX_FRAGMENTS:])]


def _commits(scene: Scene, end: int) -> list[Json]:
    state, repository = scene.state, scene.repository()
    made = {record.id: record for record in state.made}
    rows = []
    if repository:
        inherited = set(repository.ancestry(state.inherited_tips)) - made.keys()
        for name in repository.ancestry(repository.tips(stashes=False), inherited):
            commit, record = repository.commit(name), made.get(name)
            assert commit is not None
            if name == state.base:
                continue
            if record is None:  # a tool such as filter-repo wrote it straight into a pack
                logged = name[:7] if name[:7] in scene.clues.ids else ""
                proven, why, event = bool(logged), "a history rewrite made it", None
            else:
                logged, proven, why, event = record.logged, record.proven, record.why, record.event
            verdict, why = ("proven", "it leads to a logged id") if proven else ("rebuilt", why)
            rows.append(
                _commit(name, logged, verdict, commit.subject, commit.committer.time, event, why)
            )

    known = {record.logged[:7] for record in state.made}
    committed = state.made or scene.plan.commits  # else the logs need not be searched for clues
    for event, printed in scene.clues.printed.items() if committed else ():
        head = scene.timeline.heads[event]
        for line in (
            printed if scene.events.start <= event < end and scene.inside(head.path) else ()
        ):
            if line.id[:7] not in known and not (repository and repository.expand(line.id)):
                why = "the command that made it was not reproduced"
                rows.append(_commit(None, line.id, "missing", line.subject, head.time, event, why))
    for logged in sorted(known):
        while (child := unlogged_child(scene, logged)) and scene.clues.sighted[child] < end:
            if child in known or (repository and repository.expand(child)):
                break
            known.add(logged := child)
            why = "git log shows it, but no logged command made it"
            rows.append(
                _commit(None, child, "missing", scene.clues.subjects[child], None, None, why)
            )
    return sorted(rows, key=lambda row: row["time"] or "~")


def _commit(
    name: str | None,
    logged: str,
    verdict: str,
    subject: str,
    time: float | None,
    event: int | None,
    reason: str,
) -> Json:
    return {
        "id": name,
        "logged_id": logged or None,
        "verdict": verdict,
        "subject": subject,
        "time": iso(time),
        "event": event,
        "reason": reason,
    }
