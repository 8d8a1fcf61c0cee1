"""Makes a replay's result: the last tree, with accidents undone."""

import dataclasses

from msgspec import Struct, field
from msgspec.structs import replace

from replaybox.core.errors import BadInputError
from replaybox.core.tree import Tree
from replaybox.replay.checkout import Checkout, weigh_by_age
from replaybox.replay.files.record import EVERYTHING
from replaybox.replay.loss.judge import Judged
from replaybox.replay.loss.measure import RestorePoints
from replaybox.replay.loss.undo import Undoing, Undone, repairs_of, without_step
from replaybox.replay.state.checkpoint import Moment, ReplayState
from replaybox.replay.state.context import ReplayContext
from replaybox.replay.state.points import RestorePoint
from replaybox.replay.state.stored import decode, encode


class Ending(Struct):
    context: ReplayContext  # the result's tree, and what is known of it
    end: int  # it is the project before this event
    judged: list[Judged] = field(default_factory=list)
    undone: Undone = field(default_factory=Undone)
    requests: dict[int, str] = field(default_factory=dict)  # by point


def view(context: ReplayContext, tree: Tree, state: ReplayState) -> ReplayContext:
    return dataclasses.replace(context, space=context.space.view(tree), state=state)


def copy_of(context: ReplayContext) -> ReplayContext:
    return view(context, context.space.snapshot(), decode(encode(context.state), ReplayState))


def conclude(replay: ReplayContext) -> Ending:
    """Leaves the replay as it is."""
    state, options = replay.state, replay.options
    if not (state.restore_points or state.baseline.checkout or options.undo or options.keep):
        return Ending(replay, state.position)
    context = copy_of(replay)
    points = RestorePoints(context)
    if options.rewind_checkout:
        weigh_by_age(context, points.work)
        return Ending(context, state.position)
    points.review(state.position)
    judged = points.judged()
    repairs = {one.point.event: repairs_of(points.work, one) for one in judged}
    if state.baseline.checkout:
        Checkout(context, points).take(judged, _settled(context, points, judged, repairs))
        known = {id(one.point) for one in judged}
        judged += [one for one in points.judged() if id(one.point) not in known]
        judged.sort(key=lambda one: one.point.event)
    judged = _overruled(context, judged)
    automatic = options.find_loss and options.cutoff is None and not options.undo_no_others
    automatic &= not isinstance(options.cutoff_event, int)
    accidents = [
        one
        for one in judged
        if one.accident and one.point.moment and (one.in_effect or one.point.tips)
        if automatic or one.point.event in (options.undo or ())
    ]
    undoing = Undoing(points.work, replay, in_checkout=bool(state.baseline.checkout))
    undoing.undo(accidents, repairs)
    numbers = (one.point.event for one in judged if one.point.event < len(context.timeline))
    requests = {event: points.turns.request(event) for event in numbers}
    if point := undoing.done.exactly_before:
        before = _as_before(replay, point)
        if not undoing.done.events - {
            o.point.event for o in accidents if o.point.event >= point.event
        }:
            undoing.done.refs.clear()
            return Ending(before, point.event, judged, undoing.done, requests)
        # Earlier accidents are merged into that state, whose history is whole.
        earlier = Undoing(RestorePoints(before).work, before, in_checkout=False)
        earlier.done = replace(undoing.done, refs=[], exactly_before=None)
        earlier.undo([one for one in accidents if one.point.event < point.event], {})
        return Ending(before, point.event, judged, earlier.done, requests)
    return Ending(context, state.position, judged, undoing.done, requests)


def _as_before(replay: ReplayContext, point: RestorePoint) -> ReplayContext:
    moment = decode(replay.space.content.get(point.moment), Moment)
    context = view(replay, moment.tree, moment.state)
    context.state.halts = [halt for halt in context.state.halts if halt.event < point.event]
    for path, record in list(context.ledger.records.items()):
        if (cleared := without_step(record, point)) != record:
            context.ledger.forget(path)
            if cleared.doubts or not cleared.missing:
                context.ledger.changed(path, cleared, EVERYTHING)
    return context


def _settled(
    context: ReplayContext,
    points: RestorePoints,
    judged: list[Judged],
    repairs: dict[int, set[str]],
) -> set[str]:
    """The paths that an earlier `undo` may have changed or removed."""
    work, chosen = points.work, (*(context.options.undo or ()), *(context.options.keep or ()))
    paths: set[str] = set()
    undone = [one.point for one in judged if one.accident or one.point.event in chosen]
    for point in (point for point in undone if point.moment):
        before = work.moment(point.moment).tree
        made = {path for path in map(work.path, point.after) if path not in before}
        paths |= made | repairs[point.event]
    present = work.moment(context.state.baseline.checkout).tree
    return paths | {p for point in undone for p in map(work.path, point.after) if p in present}


def _overruled(context: ReplayContext, judged: list[Judged]) -> list[Judged]:
    undo, keep = context.options.undo or (), context.options.keep or ()
    numbers = sorted({one.point.event for one in judged})
    # `undo` remembers what it has undone, which the checkout may no longer show.
    wanted = {*undo, *(() if context.state.baseline.checkout else keep)}
    if unknown := sorted(wanted.difference(numbers)):
        listed = ", ".join(map(str, numbers[-20:]))
        raise BadInputError(
            f"Event {unknown[0]} is no restore point: nothing was gone after it. "
            + (f"Choose one of {listed}." if numbers else "These logs have none."),
            reason="NO_RESTORE_POINT",
        )
    return [
        replace(one, accident=one.point.event in undo, why="you said so")
        if one.point.event in (*undo, *keep)
        else one
        for one in judged
    ]
