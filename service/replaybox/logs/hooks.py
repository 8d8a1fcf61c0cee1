"""What the user's hooks did, as far as the client's attachments show it."""

import posixpath
import re
from typing import Any

from replaybox.core.patterns import regex
from replaybox.logs.fields import get, strings
from replaybox.logs.records import loads

_BY_THE_CLIENT = regex(r"hook modified (.+?) after your edit")
_REWROTE = regex(r"\b(?:(?:re|auto-?)?formatted|modified|rewr[io]t\w+|(?:auto-?)?fixed)\b", re.I)
_LEFT_ALONE = regex(r"\b(?:unchanged|already|not?|would|should|must|be|0)\b", re.I)


def find_swapped_input(attachment: object) -> dict[str, Any]:
    """The input that a hook gave the call in place of the model's."""
    stdout = get(attachment, "stdout", "")
    if "updatedInput" not in stdout:
        return {}
    return get(get(loads(stdout.encode()), "hookSpecificOutput", {}), "updatedInput", {})


def find_rewritten(attachment: object, edited: str) -> list[str]:
    """The files that a hook changed after a call. `edited` is that call's file, if it has one."""
    parts = [
        *strings(attachment, "content"),
        *(get(attachment, k, "") for k in ("content", "stdout")),
    ]
    text = "\n".join(parts)
    if named := _BY_THE_CLIENT.findall(text):
        return list(dict.fromkeys(named))
    if not edited or not get(attachment, "hookName", "").startswith("PostToolUse"):
        return []
    own_words = (line for line in text.split("\n") if posixpath.basename(edited) in line)
    changed = any(_REWROTE.search(line) and not _LEFT_ALONE.search(line) for line in own_words)
    return [edited] if changed else []
