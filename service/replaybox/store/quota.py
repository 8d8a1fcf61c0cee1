"""How much one caller may keep on a server."""

from sqlalchemy import func, select

from replaybox.core.errors import LimitError
from replaybox.store.database import Database
from replaybox.store.schema import jobs, packs, upload_packs

REASON = "QUOTA_EXCEEDED"


class Quota:
    def __init__(self, database: Database, most: int) -> None:
        """`most` is in bytes as they are stored. 0 is no limit."""
        self._database, self._most = database, most

    def room(self, owner: str) -> float:
        if not self._most:
            return float("inf")
        sent = select(func.sum(upload_packs.c.length)).where(upload_packs.c.owner == owner)
        made = select(func.sum(packs.c.length)).join(jobs).where(jobs.c.owner == owner)
        with self._database.read() as connection:
            return self._most - sum(int(connection.scalar(each) or 0) for each in (sent, made))

    def require_room(self, owner: str) -> None:
        if self.room(owner) <= 0:
            raise self.refusal()

    def refusal(self) -> LimitError:
        return LimitError(
            f"This would take you past your quota of {self._most:,} bytes on this server. Make "
            "room with `replaybox jobs delete ID` or `replaybox archive prune`, or ask its "
            "operator to raise REPLAYBOX_QUOTA_PER_CALLER.",
            reason=REASON,
        )
