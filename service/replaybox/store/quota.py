"""How much one caller may keep on a server."""

from sqlalchemy import Select, func, select

from replaybox.core.errors import LimitError
from replaybox.store.database import Database
from replaybox.store.schema import jobs, packs, snapshots, upload_packs

REASON = "QUOTA_EXCEEDED"


def snapshot_rows_weight(owner: str) -> Select[tuple[int]]:
    length = func.length(snapshots.c.changes) + func.length(snapshots.c.record)
    return select(func.sum(length)).where(snapshots.c.owner == owner)


class Quota:
    def __init__(self, database: Database, most: int) -> None:
        """`most` is in bytes as they are stored. 0 is no limit."""
        self._database, self._most = database, most
        self.for_snapshots = most // 10  # past this they are thinned, and leave room for the logs

    def room(self, owner: str) -> float:
        if not self._most:
            return float("inf")
        sent = select(func.sum(upload_packs.c.length)).where(upload_packs.c.owner == owner)
        made = select(func.sum(packs.c.length)).join(jobs).where(jobs.c.owner == owner)
        parts = sent, made, snapshot_rows_weight(owner)
        with self._database.read() as connection:
            return self._most - sum(int(connection.scalar(each) or 0) for each in parts)

    def require_room(self, owner: str) -> None:
        if self.room(owner) <= 0:
            raise self.refusal()

    def refusal(self) -> LimitError:
        return LimitError(
            f"This would take you past your quota of {self._most:,} bytes on this server. Make "
            "room with `replaybox jobs delete ID`, `replaybox snapshots delete` or `replaybox "
            "archive prune`, or ask its operator to raise REPLAYBOX_QUOTA_PER_CALLER.",
            reason=REASON,
        )
