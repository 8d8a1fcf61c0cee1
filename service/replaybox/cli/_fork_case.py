"""`replay --save-case`"""

import os
import shlex
from dataclasses import replace
from pathlib import Path

from replaybox.cli._terminal import note, say
from replaybox.cli._wording import plural
from replaybox.fork.cases import project_around, save_case
from replaybox.fork.values import Fork


def save(recorded: Fork, forked: Fork, suite: str, *, as_json: bool) -> dict[str, object]:
    """In the project that the user is in. The case keeps the fork's model and system prompt."""
    here, root = Path.cwd(), Path(os.path.realpath(recorded.root))
    project = root if here.is_relative_to(root) else project_around(here)
    case = replace(recorded, model=forked.model, system=forked.system)
    path, secrets = save_case(case, project, suite)
    if not as_json:
        say(f"Saved {os.path.relpath(path)}, with {plural(secrets, 'secret')} masked.")
    if project != root and root.is_dir():
        note(f"It runs with the instructions in {project}, not those in {root}.")
    note(
        "It holds the conversation, and masking can miss a secret. Read it before you commit.",
        f"To run it: replaybox eval run {shlex.quote(suite)}",
    )
    return {"path": str(path), "masked": secrets}
