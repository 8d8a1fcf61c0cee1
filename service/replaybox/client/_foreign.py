"""Takes out of the logs, before they are sent, what other projects' sessions did elsewhere."""

import io
from collections.abc import Mapping, Sequence
from functools import partial
from typing import BinaryIO

from replaybox.client._baseline import LocalEntry
from replaybox.local.errors import reading


def trimmed(logs: Mapping[str, LocalEntry], roots: Sequence[str]) -> dict[str, LocalEntry]:
    from replaybox.plan.foreign import trim_for_upload  # slow to import

    with reading("the logs"):
        changes = trim_for_upload({name: partial(_open, e) for name, e in logs.items()}, roots)
    kept = {name: entry for name, entry in logs.items() if name not in changes}
    for name, data in changes.items():
        if data is not None:
            kept[name] = LocalEntry((logs.get(name) or next(iter(logs.values()))).status, data)
    return kept


def _open(entry: LocalEntry) -> BinaryIO:
    source = entry.source
    return io.BytesIO(source) if isinstance(source, bytes) else source.open("rb")
