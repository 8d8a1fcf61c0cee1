"""Names that Entire uses. It is a tool that commits redacted copies of the logs to a branch."""

import re

BRANCH = "entire/checkpoints/v1"
# Where those copies lie among the uploaded logs. Claude Code puts no dot in a folder's name.
LOGS = "projects/entire.checkpoints"
MARKER = "REDACTED"  # in place of whatever looked like a secret


def is_checkpoint_ref(ref: str) -> bool:
    return re.fullmatch(rf"refs/(heads|remotes/.+)/{BRANCH}", ref) is not None


def is_redacted_log(name: str) -> bool:
    return name.startswith(LOGS)
