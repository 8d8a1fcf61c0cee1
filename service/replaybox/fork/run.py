"""Lets the agent work on from a fork, in the sandbox.

Each turn asks the client for one reply, exactly as a plain fork does, so the client carries out
nothing. The calls' results come from the sandbox, and join the history for the next turn.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from replaybox.client import ReplayboxError, Workplace
from replaybox.fork import instructions
from replaybox.fork.acting import Hands, Result
from replaybox.fork.resume import resumed
from replaybox.fork.values import Action, Fork, Message
from replaybox.local.claude import Usage
from replaybox.logs.paths import sandbox_path

SECONDS = 1800
_REPLY_SECONDS = 600
# The client would end each request with the date and its lists of agents, skills and tools. No
# request would then start with the one before, so the provider could cache none of the history.
_STEADY = {
    "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1",
    "ENABLE_TOOL_SEARCH": "false",
    "CLAUDE_CODE_DISABLE_CURRENT_DATE": "1",
    "CLAUDE_AGENT_SDK_DISABLE_BUILTIN_AGENTS": "1",
}
_FOR_THE_USER = ("AskUserQuestion", "ExitPlanMode")


@dataclass(frozen=True)
class Deed:
    action: Action
    result: Result | None  # None for words, and for a call that was not carried out


@dataclass
class Run:
    deeds: list[Deed] = field(default_factory=list)
    turns: int = 0
    usage: Usage = field(default_factory=Usage)
    ended: str = "turns"
    """finished, question (for the user), turns, time or error."""
    error: ReplayboxError | None = None


def hands_for(recorded: Fork, fork: Fork, place: Workplace) -> Hands:
    """Gives the copy the changed instruction files too, since the agent may read them."""
    for name in sorted({*recorded.instructions, *fork.instructions}):
        if (text := fork.instructions.get(name)) == recorded.instructions.get(name):
            continue
        path = f"{place.root}/{name}" if not name.startswith(("~", "/")) else name
        script = 'f=${1/#\\~/$HOME}; rm -f -- "$f"'
        script += "" if text is None else ' && mkdir -p -- "${f%/*}" && cat >"$f"'
        stdin = (text or "").encode(errors="replace")
        ran = place.run(["bash", "-c", script, "bash", path], stdin=stdin)
        if ran.exit_code and path != name:
            said = ran.output.decode(errors="replace").strip()
            raise ReplayboxError(f"Cannot put {name} in the copy: {said}. Choose another name.")
    skills = {
        skill: instructions.body(text)
        for name, text in fork.instructions.items()
        if (skill := instructions.skill_name(name))
    }
    return Hands(place, sandbox_path(fork.cwd), skills)


def work_on(fork: Fork, hands: Hands, turns: int, on_deed: Callable[[Deed], None]) -> Run:
    """A failure of the model ends the run, but keeps what was done until then."""
    run, deadline = Run(), time.monotonic() + SECONDS

    def left() -> float:
        return deadline - time.monotonic()

    def did(action: Action, result: Result | None = None) -> None:
        run.deeds.append(Deed(action, result))
        on_deed(run.deeds[-1])

    while run.turns < turns and left() > 0:
        try:
            blocks = _reply(fork, run, min(left(), _REPLY_SECONDS))
        except ReplayboxError as error:
            if left() <= 0:
                break
            return replace(run, ended="error", error=error)
        run.turns += 1
        results = []
        for block in blocks:
            if block["type"] == "text" and block["text"].strip():
                did(Action(text=block["text"]))
            elif block["type"] == "tool_use":
                action = Action(block["name"], block["input"])
                if action.tool in _FOR_THE_USER or left() <= 0:
                    did(action)
                    return replace(run, ended="question" if left() > 0 else "time")
                did(action, result := hands.carry_out(action.tool, action.input, left()))
                answer = {"type": "tool_result", "tool_use_id": block["id"]}
                results.append(answer | {"content": result.text, "is_error": result.failed})
        if not results:
            return replace(run, ended="finished")
        exchange = {"role": "assistant", "content": blocks}, {"role": "user", "content": results}
        fork = replace(fork, history=(*fork.history, *exchange))
    return replace(run, ended="turns" if left() > 0 else "time")


def _reply(fork: Fork, run: Run, seconds: float) -> list[Message]:
    with resumed(fork, turns=1, seconds=seconds, env=_STEADY) as client:
        try:
            replies = [event["message"] for event in client if event["type"] == "assistant"]
        finally:
            run.usage += client.usage
    return [block for reply in replies for block in reply["content"]]
