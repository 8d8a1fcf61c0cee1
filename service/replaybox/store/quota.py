"""How much one caller may keep on a server."""

from replaybox.core.errors import LimitError
from replaybox.store.database import Database

REASON = "QUOTA_EXCEEDED"
SNAPSHOT_ROWS_WEIGHT = "SELECT sum(length(changes) + length(record)) FROM snapshots WHERE owner = ?"
_WEIGHTS = (
    "SELECT sum(length) FROM upload_packs WHERE owner = ?",
    "SELECT sum(length) FROM packs JOIN jobs ON jobs.id = packs.job WHERE owner = ?",
    SNAPSHOT_ROWS_WEIGHT,
)


class Quota:
    def __init__(self, database: Database, most: int) -> None:
        """`most` is in bytes as they are stored. 0 is no limit."""
        self._database, self._most = database, most
        self.for_snapshots = most // 10  # past this they are thinned, and leave room for the logs

    def room(self, owner: str) -> float:
        if not self._most:
            return float("inf")
        with self._database.read() as connection:
            return self._most - sum(int(connection.value(each, owner) or 0) for each in _WEIGHTS)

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
