"""Asks the engine for the limits that need cgroups, and finds out which of them it dropped."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from replaybox.core.errors import SandboxError
from replaybox.core.patterns import regex

# Each limit's field in the container's settings, and the words for it in an engine's warning.
_LIMITS = {
    "swap": ("MemorySwap", r"swap"),
    "memory": ("Memory", r"memory(?! (limited without )?swap)"),
    "cpus": ("CpuQuota", r"\bcpu"),
    "processes": ("PidsLimit", r"\bpids"),
}
_ANY_LIMIT = regex(r"limit|discard|cgroup", re.I)
# A runtime may also refuse to start, as under a rootless engine that was not given a controller.
_NO_CONTROLLER = regex(r"controller \W?(memory|cpu|pids)\b|/(memory|cpu|pids)\.[\w.]*max\b")


def dropped(asked: Mapping[str, Any], kept: Mapping[str, Any], warnings: Iterable[str]) -> set[str]:
    """Docker warns of what it drops. Podman only leaves it out of the container's settings."""
    wanted = {name for name, (field, _) in _LIMITS.items() if asked.get(field)}
    fields = {name: _LIMITS[name][0] for name in wanted}
    lost = {name for name, field in fields.items() if 0 < asked[field] != kept.get(field)}
    for warning in warnings:
        named = {name for name, (_, words) in _LIMITS.items() if re.search(words, warning, re.I)}
        lost |= wanted & named if named or not _ANY_LIMIT.search(warning) else wanted
    return lost


def refused(explanation: str) -> set[str]:
    """The limit that an error at the start is about, if any."""
    match = _NO_CONTROLLER.search(explanation)
    names = {"memory": "memory", "cpu": "cpus", "pids": "processes"}
    return {names[match[1] or match[2]]} if match else set()


def unenforced(lost: set[str], waived: Iterable[str], said: Iterable[str]) -> SandboxError:
    names = sorted(lost - {"swap"} if "memory" in lost else lost)
    lines = [  # the engine's words come last, since a status may cut them
        f"The container engine cannot enforce the limit on {', '.join(names)}, so nothing ran.",
        "If it is rootless, it needs cgroup v2, and `Delegate=cpu memory pids` under [Service] in "
        "`sudo systemctl edit user@.service`.",
        f"To run without that limit, set REPLAYBOX_WAIVED_LIMITS={','.join([*waived, *names])}",
        *(f"It said: {line[:300]}" for line in said),
    ]
    return SandboxError("\n".join(lines), reason="LIMIT_NOT_ENFORCED")
