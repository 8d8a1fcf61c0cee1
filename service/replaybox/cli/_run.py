"""What `recover` and `resume` share: see a job to its end, deliver it, and say what is next."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from replaybox.cli import _summary
from replaybox.cli._destination import Destination
from replaybox.cli._pasting import Rerun, write_command
from replaybox.cli._progress import display
from replaybox.cli._server import Server
from replaybox.cli._terminal import Exit, note, say
from replaybox.client import BadInputError, Client, Progress, Recovery, ReplayboxError

Begin = Callable[[Client, Callable[[Progress], None]], Recovery]


class Follower(Struct, frozen=True, kw_only=True):
    destination: Destination
    server: Server
    debug: bool
    require_clean: bool
    flags: Sequence[str] | None = None
    """As in `Rerun`."""
    baseline: Path | None = None
    starts_from_target: bool = False

    def follow(self, begin: Begin, *, is_new: bool) -> Exit:
        with self.server.connect() as client:
            job = None
            try:
                with display(trace=self.debug) as show:
                    job = begin(client, show)
                    job = client.wait(job.id, on_progress=show)
                return self._conclude(client, job)
            except KeyboardInterrupt:
                if job is None:
                    raise
                note("", "Interrupted. To go on from the last checkpoint:", self._resume(job))
                with suppress(ReplayboxError):
                    client.cancel(job.id)
                return Exit.INTERRUPTED
            except BadInputError:
                if job and is_new and not job.done:
                    with suppress(ReplayboxError):  # it could only fail again
                        client.delete(job.id)
                raise
            except ReplayboxError as error:
                if job is None:
                    raise
                with suppress(ReplayboxError):
                    self.destination.save_report(client.report(job.id))
                advice = f"{error}\nThe job is kept. To go on with it:\n{self._resume(job)}"
                raise ReplayboxError(advice, reason=error.reason) from error

    def _conclude(self, client: Client, job: Recovery) -> Exit:
        if job.state not in ("complete", "halted"):
            raise ReplayboxError(f"Recovery {job.id} was {job.state}.")
        report = client.report(job.id)
        if job.dry_run:
            self.destination.save_report(report)
            say(*_summary.decisions(report, listed=not self.debug))
            return Exit.DONE
        backup = self.destination.deliver(client, job.id)
        self.destination.save_report(report)
        rerun = Rerun(
            server=self.server,
            roots=job.source_roots,
            flags=self.flags,
            place=self.destination.target or self.destination.output,
            baseline=self.baseline,
            starting_tree=backup if self.starts_from_target else None,
        )
        say(*_summary.summary(report, rerun, self.destination.places()))
        if job.state == "halted":
            say(
                "",
                f"Halted at event {job.halt_event}: {job.cause}",
                "To go on, working round this halt and any later one:",
                self._resume(job, "--on-halt", "resume"),
                "Or to leave out that event alone:",
                self._resume(job, "--override-skip", str(job.halt_event)),
            )
            return Exit.HALTED
        return Exit.NOT_CLEAN if self.require_clean and _summary.has_flagged(report) else Exit.DONE

    def _resume(self, job: Recovery, *flags: str) -> str:
        words = ["resume", job.id, *flags, *self.destination.flags()]
        if self.require_clean:
            words.append("--require-clean")
        return f"  {write_command(self.server, words)}"
