"""Exports the tool calls in a project's logs."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal

from replaybox.client._calls import RecoveryCalls, _ignore
from replaybox.client._values import Progress
from replaybox.local.paths import StrPath


class AnalysisCalls(RecoveryCalls):
    def analyze(
        self,
        format: Literal["jsonl", "csv", "statistics"] = "jsonl",
        *,
        source_roots: Sequence[StrPath] = (),
        claude_dir: StrPath | None = None,
        logs_dirs: Sequence[StrPath] = (),
        archived: bool = True,
        on_progress: Callable[[Progress], None] = _ignore,
    ) -> Iterator[bytes]:
        """Every tool call in the logs, or their statistics as JSON, in pieces of UTF-8.

        Needs no Docker. `on_progress` gets a message if the logs are damaged or have gaps.
        """
        from replaybox.v1 import analysis_pb2 as pb
        from replaybox.v1.analysis_pb2_grpc import AnalysisServiceStub

        if format not in ("jsonl", "csv", "statistics"):
            raise TypeError('format is "jsonl", "csv" or "statistics"')
        job = self._replayed(
            source_roots=source_roots,
            claude_dir=claude_dir,
            logs_dirs=logs_dirs,
            archived=archived,
            snapshots=False,
            dry_run=True,
            on_progress=lambda news: on_progress(news) if _tells_of_gaps(news) else None,
        )
        request = pb.ExportCallsRequest(
            id=job.id, format=pb.ExportFormat.Value(f"EXPORT_FORMAT_{format.upper()}")
        )
        stub = self._stub(AnalysisServiceStub)
        for piece in self._connection.stream(lambda: stub.ExportCalls(request)):
            if piece.damaged_records and not request.offset:
                news = (
                    f"Damaged records in the logs: {piece.damaged_records:,}. Calls may be "
                    "missing; the report of `replaybox recover` says where."
                )
                on_progress(Progress(phase="reading", messages=(news,)))
            request.offset += len(piece.data)
            yield piece.data


def _tells_of_gaps(news: Progress) -> bool:
    return news.phase == "uploading" and bool(news.messages)
