"""The stored form of a replay's state, and the conversion of its earlier version."""

import json
import re
from typing import Any, TypeVar

import msgspec

from replaybox.core.errors import BadInputError
from replaybox.replay.state.checkpoint import Moment, ReplayState
from replaybox.replay.state.points import NO_SIGN, Sign

VERSION = 2
Value = TypeVar("Value", ReplayState, Moment)
Json = dict[str, Any]


def encode(value: ReplayState | Moment) -> bytes:
    # The standard encoder is used because paths may hold surrogate escapes.
    return json.dumps({"version": VERSION, "value": msgspec.to_builtins(value)}).encode()


def decode(data: bytes, kind: type[Value]) -> Value:
    """A `Moment` has a version of its own, so one that an old state names converts when read."""
    stored = json.loads(data)
    value = stored["value"]
    if stored["version"] == 1:
        value = value | {"state": _from_v1(value["state"])} if kind is Moment else _from_v1(value)
    elif stored["version"] != VERSION:
        raise BadInputError("A newer replaybox wrote this checkpoint. Upgrade to resume it.")
    try:
        return msgspec.convert(value, kind, str_keys=True)
    except msgspec.ValidationError as error:
        if stored["version"] < VERSION:
            raise
        raise BadInputError(
            f"This replaybox cannot read all of the checkpoint ({error}). Upgrade to resume it."
        ) from None


def _from_v1(old: Json) -> Json:
    """Version 1 kept some facts only in its messages. Nothing else may read those."""

    def take(keys: str) -> Json:
        return {key: old[key] for key in keys.split() if key in old}

    undecided = {question["event"] for question in old.get("questions", ())}

    def doubt(one: Json) -> Json:
        message = one["reason"]
        cause, about = "stand_in" if one.get("program") else "skipped", 1
        if one["event"] in undecided:
            cause = "undecided"
        if message.startswith("it is a script, and"):
            cause, about = "unshown", 8
        elif message.startswith("the logs show its text, but"):
            cause, about = "unshown", 4
        elif one.get("lasting"):
            about = 15  # it may have replaced a doubt about anything
        kept = {key: one[key] for key in ("event", "program", "staged") if key in one}
        return kept | {"cause": cause, "message": message, "about": about}

    def record(path: str, note: Json) -> Json:
        hidden = (q["doubts"].get(path) for q in old.get("questions", ()))
        doubts = [doubt(one) for one in (*hidden, note.pop("doubt", None)) if one]
        if note.pop("appended", False):
            message = "a command appended to it, and it may have held more than the logs show"
            doubts.append({"event": note["event"], "cause": "appended", "message": message})
        if (seen := note.pop("foresight", -1)) >= 0:
            message = "its content was only seen later"
            doubts.append({"event": seen, "cause": "foreseen", "message": message})
        by_command = note["reason"] == "made by a command that ended as logged"
        lines = note.pop("sketch", None)
        return note | {"doubts": doubts, "lines": lines, "by_command": by_command}

    def point(one: Json) -> Json:
        signs = Sign.UNMEASURED
        for holds, sign in (
            (one.get("asked") and not one.get("alarm"), Sign.ASKED),
            (not one.get("swept", True), Sign.NAMED | Sign.WORKS_ON),
            (one["reason"].endswith("with no call") and not one.get("alarm"), Sign.UNSEEN),
            (one.get("made_up"), Sign.MOVED),
            (one.get("commits"), Sign.COMMITS),
            (one.get("repository"), Sign.REPOSITORY),
        ):
            signs |= sign if holds else NO_SIGN
        return {key: one[key] for key in ("event", "moment", "reason")} | {
            "last": one["event"],
            "signs": signs.value,
            "lost": dict.fromkeys(one["paths"], 0),
            "absent": {"": one["lines"]},
        }

    joined = re.compile(r"The baseline already holds the work before event (\d+)\.")
    joins = [int(found[1]) for text in old.get("remarks", ()) if (found := joined.fullmatch(text))]
    made = [m | {"no_match": m.get("why", "").startswith("no time")} for m in old.get("made", ())]
    restores = {
        command: int(number[0]) if (number := re.search(r"\d+", reason)) else -1
        for command, reason in old.get("restores", {}).items()
    }
    return take("root position started halts remarks journal") | {
        "files": {
            "records": {path: record(path, note) for path, note in old.get("notes", {}).items()},
            "by_content": {digest: [doubt(d)] for digest, d in old.get("tainted", {}).items()},
            "alternatives": [
                {"event": q["event"], "other": q["other"]} for q in old.get("questions", ())
            ],
            "rewound": old.get("undo", {}),
            "predates_logs": old.get("inherited", False),
        },
        "commits": take("adds identity zone risk behind base originals guessed") | {"made": made},
        "restore_points": list(map(point, old.get("candidates", ()))),
        "standins": take("stubs absent") | {"restores": restores},
        "baseline": take("join")
        | {"tips": old.get("inherited_tips", []), "merged_at": max(joins, default=0)},
    }
