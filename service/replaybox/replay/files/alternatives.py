"""Steps that may not have taken effect, held open until evidence settles them."""

from collections.abc import Callable, Mapping

from replaybox.core.tree import Entry
from replaybox.replay.files.workspace import same
from replaybox.replay.state.checkpoint import Doubt, Note, Question
from replaybox.replay.state.context import Scene


def ask(scene: Scene, index: int, other: Mapping[str, Entry | None], reason: str) -> None:
    """Each file is either as it is now, or as in `other`."""
    other = {p: e for p, e in other.items() if not same(e, scene.space.entry(p))}
    if not other:
        return
    doubts = {path: scene.ledger.doubt_of(path) for path in other}
    for path in other:
        scene.ledger.doubt(path, Doubt(index, reason))
    scene.state.questions.append(Question(index, dict(other), doubts))


def weigh(scene: Scene, path: str, fits: Callable[[bytes | None], bool]) -> None:
    """Settle the question on a file if the evidence fits only one of its two states."""
    for question in scene.state.questions:
        if path in question.other:
            here = fits(scene.space.read(path))
            if here != fits(scene.space.bytes_of(question.other[path])):
                settle(scene, question, flipped=not here)
            return


def turn(scene: Scene, question: Question) -> None:
    """Swap the two states."""
    for path, entry in question.other.items():
        question.other[path] = scene.space.entry(path)
        scene.space.place(path, entry)


def settle(scene: Scene, question: Question, *, flipped: bool) -> None:
    if flipped:
        turn(scene, question)
    scene.state.questions.remove(question)
    scene.say(
        "CHECK", question.event, "settled: " + ("the other way" if flipped else "as replayed")
    )
    for path in question.other:
        if scene.space.kind(path) is None:
            scene.ledger.forget(path)
            continue
        reason = f"later evidence settled what event {question.event} left open"
        old = scene.state.notes.get(path)
        scene.state.notes[path] = Note(question.event, reason, old.origin if old else "tool")
        scene.ledger.lift(path)
        if doubt := question.doubts.get(path):
            scene.ledger.doubt(path, doubt)
