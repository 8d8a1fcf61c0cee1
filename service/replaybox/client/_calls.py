"""The connection, and the calls on recoveries that the rest of the client builds on."""

import hashlib
import json
import os
import threading
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import datetime
from typing import Any, Literal, Self, TypeVar

from replaybox.client import _archive, _copy, _download, _execution, _inputs, _values
from replaybox.client._connection import DEADLINE_SECONDS, Connection
from replaybox.client._execution import Execution
from replaybox.client._recorded import Recorded, Recordings
from replaybox.client._unpack import Unpacked
from replaybox.client._values import Check, Checkpoint, Progress, Recovery
from replaybox.core.chunks import Hasher, Intake
from replaybox.core.errors import BadInputError, ReplayboxError
from replaybox.local import user
from replaybox.local.paths import StrPath, local_path
from replaybox.logs.discover import Archived
from replaybox.v1 import execution_pb2, info_pb2
from replaybox.v1 import recovery_pb2 as pb

Stub = TypeVar("Stub")


def _ignore(_: object) -> None:
    pass


class RecoveryCalls:
    def __init__(
        self,
        address: str | None = None,
        *,
        token: str | None = None,
        ca_cert: StrPath | None = None,
        insecure: bool = False,
    ) -> None:
        """`tls://HOST:PORT`, or a `ca_cert` to trust, turns on TLS.

        Without TLS, a token leaves this machine only if `insecure` is set.
        """
        self._address, self._token, self._insecure = address, token, insecure
        self._ca_cert = local_path(ca_cert) if ca_cert else None
        self._resources = ExitStack()
        self._connecting = threading.Lock()
        self._connected: Connection | None = None
        self._hosted: Connection | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._resources.close()
        self._connected = self._hosted = None

    @property
    def _connection(self) -> Connection:
        """Made on first use, so that input refused before then creates no store."""
        if not self._address:
            return self._host()
        with self._connecting:
            if not self._connected:
                self._connected = Connection(
                    self._address, self._token, self._ca_cert, self._insecure
                )
                self._resources.callback(self._connected.channel.close)
            return self._connected

    def _host(self) -> Connection:
        with self._connecting:
            if not self._hosted:
                from replaybox.api.server import embedded
                from replaybox.local.claude_chat import ClaudeLogin
                from replaybox.settings import load_settings

                lent: list[Intake] = []
                service = embedded(load_settings(), ClaudeLogin(), lent.append)
                address = self._resources.enter_context(service)
                self._hosted = Connection(address, hosted=True, intake=next(iter(lent), None))
                self._resources.callback(self._hosted.channel.close)
            return self._hosted

    def archived_files(self, source_roots: Sequence[str] = ()) -> list[Archived]:
        """What this machine's archive and the server's hold. Not public.

        With `source_roots`, the server leaves out other projects.
        """
        from replaybox.settings import load_settings

        settings, archives = load_settings(), []
        if settings.database_url:
            has_own = not self._address
        else:
            has_own = os.path.exists(settings.home / "store.db")
        if has_own:
            try:
                archives.append(_archive.archived(self._host()))
            except ReplayboxError as error:
                advice = f"{error}\nTo read no archive, add --no-archive."
                raise type(error)(advice, reason=error.reason) from error
        if self._address:
            archives.append(_archive.archived(self._connection, source_roots))
        return _archive.joined(*archives)

    def recordings(self) -> Recordings:
        """The projects of which there are snapshots. Not public."""
        from replaybox.settings import load_settings

        return Recordings(load_settings().home, self._connection if self._address else None)

    def start(
        self,
        *,
        source_roots: Sequence[StrPath] = (),
        claude_dir: StrPath | None = None,
        logs_dirs: Sequence[StrPath] = (),
        archived: bool = True,
        editor_history: bool | Collection[str] = True,
        snapshots: bool = True,
        send_ignored: bool = False,
        baseline: StrPath | None = None,
        revision: str = "",
        verbatim: bool = False,
        author: str = "",
        cutoff: datetime | int | Literal["auto", "none"] = "auto",
        undo: Iterable[int] = (),
        keep: Iterable[int] = (),
        undo_no_others: bool = False,
        list_edits: bool = False,
        from_checkout: bool = False,
        rewind_checkout: bool = False,
        start: datetime | None = None,
        from_index: int = 0,
        stop_on_halt: bool = False,
        strict: bool = False,
        strict_reads: bool = False,
        no_bash: bool = False,
        image: str = "",
        fetch_tools: bool = False,
        llm_classifier: bool = False,
        intents: Sequence[str] = (),
        refresh_classifier_cache: bool = False,
        skip_uncached_tail: bool = False,
        skip: Iterable[int] = (),
        execute: Mapping[int, str | None] | None = None,
        dry_run: bool = False,
        debug: bool = False,
        reuse: bool = False,
        working: bool = False,
        on_progress: Callable[[Progress], None] = _ignore,
    ) -> Recovery:
        """Upload the logs and queue a recovery. The options are those of `replaybox recover`.

        `revision` picks a commit of `baseline`; `verbatim` says that `baseline` is exactly the
        state at the first event. A time without a zone is local. With `reuse`, an earlier
        recovery that was started so, from the same files and options, is returned as it stands,
        unless the service was upgraded since. Logs that only an archive still has are read too,
        unless `archived` is false; nothing is added to it. So are the editor's saves of the
        project's files, unless `editor_history` is false or lists other paths from the root; and
        the recorder's `snapshots`, with which no logs are needed. Of both, files that git may
        ignore go to a server only with `send_ignored`. A recovery for which `fetch_tools` could
        not get something is not reused.

        `undo_no_others` undoes only the restore points in `undo`, and `list_edits` makes ordinary
        edits restore points too. `from_checkout` says that `baseline` is the project as it is now,
        so that the result is that folder with accidents undone or, with `rewind_checkout`, as it
        was before the event `cutoff`. A `working` recovery is deleted two days after it was last
        asked for.
        """
        if isinstance(source_roots, str) or isinstance(logs_dirs, str):
            raise TypeError("source_roots and logs_dirs are lists of paths")
        if not isinstance(cutoff, datetime | int) and cutoff not in ("auto", "none"):
            raise TypeError('cutoff is a datetime, the number of an event, "auto" or "none"')
        if isinstance(editor_history, str):
            raise TypeError("editor_history is true, false or a list of paths")
        if isinstance(intents, str):
            raise TypeError("intents is a list of texts")
        if not llm_classifier and (intents or refresh_classifier_cache or skip_uncached_tail):
            raise BadInputError(
                "--custom-intent, --override-classifier-cache and --skip-uncached-tail are for "
                "the model. Add --enable-llm-classifier, which sends log text to its provider."
            )
        classifier = pb.ModelClassifier(
            intents=intents, refresh_cache=refresh_classifier_cache, cached_only=skip_uncached_tail
        )
        hasher = self._resources.enter_context(closing(Hasher()))
        if not self._address:  # while the service loads
            hasher.begin(_inputs.likely_logs(source_roots, claude_dir))
        archive = self.archived_files() if archived else []
        narrow = self.archived_files if archive and self._address else None
        private = send_ignored or not self._address
        inputs = _inputs.gather(
            source_roots,
            claude_dir,
            logs_dirs,
            baseline,
            archive,
            narrow,
            self.recordings() if snapshots else None,
            with_ignored=private,
        )
        if dry_run and inputs.logs:
            inputs = replace(inputs, recorded=Recorded())
        if editor_history and not dry_run:
            only = None if isinstance(editor_history, bool) else set(editor_history)
            inputs = inputs.with_editor_history(only, with_ignored=private)
        spec = pb.RecoverySpec(
            source_roots=inputs.roots,
            options=pb.ReplayOptions(
                author=author,
                default_author=user.default_author(inputs.roots[0]),
                zone_hint=user.zone_hint(),
                ignore_loss=cutoff == "none",
                from_index=from_index,
                stop_on_halt=stop_on_halt,
                strict=strict,
                strict_reads=strict_reads,
                cutoff_event=cutoff if isinstance(cutoff, int) else None,
                undo=sorted(set(undo)),
                keep=sorted(set(keep)),
                undo_no_others=undo_no_others,
                list_edits=list_edits,
                from_checkout=from_checkout,
                rewind_checkout=rewind_checkout,
            ),
            overrides=_overrides(skip, execute),
            baseline=pb.Baseline(revision=revision, verbatim=verbatim) if inputs.baseline else None,
            no_bash=no_bash,
            image=image.strip(),
            fetch_tools=fetch_tools,
            model_classifier=classifier if llm_classifier else None,
            dry_run=dry_run,
            debug=debug,
        )
        if isinstance(cutoff, datetime):
            spec.options.cutoff_time.FromDatetime(cutoff.astimezone())
        if start:
            spec.options.start_time.FromDatetime(start.astimezone())
        server = self._connection
        if llm_classifier and not skip_uncached_tail:
            info = server.call(server.info.GetServerInfo, info_pb2.GetServerInfoRequest())
            if info.model_classifier_problem:
                raise BadInputError(info.model_classifier_problem, reason="CLASSIFIER_UNAVAILABLE")
        _inputs.upload(server, inputs, spec, on_progress, hasher)
        # Should equal specs ever serialize differently, that only costs another recovery.
        # The service knows a request for reuse by this id being a SHA-256.
        fingerprint = hashlib.sha256(spec.SerializeToString(deterministic=True)).hexdigest()
        request_id = fingerprint if reuse else str(uuid.uuid4())
        request = pb.CreateRecoveryRequest(spec=spec, request_id=request_id, working=working)
        return _values.recovery(server.call(server.recoveries.CreateRecovery, request).recovery)

    def wait(self, id: str, *, on_progress: Callable[[Progress], None] = _ignore) -> Recovery:
        """Return the recovery once it has stopped, or raise the error that it failed with."""
        server, request, job = self._connection, pb.WatchRecoveryRequest(id=id), pb.Recovery()

        def tell(news: str) -> None:
            on_progress(Progress(phase="reconnecting", messages=(news,)))

        for update in server.stream(lambda: server.recoveries.WatchRecovery(request), tell):
            request.cursor, job = update.cursor, update.recovery
            on_progress(_values.progress(update))
        if job.state == pb.RECOVERY_STATE_FAILED:
            error = BadInputError if job.failure.bad_input else ReplayboxError
            raise error(job.failure.message, reason=job.failure.reason)
        return _values.recovery(job)

    def _replayed(self, **options: Any) -> Recovery:
        """A finished recovery with these options of `start`."""
        job = self.start(reuse=True, working=True, **options)
        if job.state in ("failed", "cancelled", "interrupted"):
            job = self.resume(job.id)
        return self.wait(job.id, on_progress=options.get("on_progress", _ignore))

    def _stub(self, kind: Callable[[Any], Stub]) -> Stub:
        return self._connection.stub(kind)

    def resume(
        self,
        id: str,
        *,
        skip: Iterable[int] = (),
        execute: Mapping[int, str | None] | None = None,
        stop_on_halt: bool | None = None,
        strict: bool | None = None,
        strict_reads: bool | None = None,
        debug: bool | None = None,
    ) -> Recovery:
        """Queue a stopped recovery again. An option left as None keeps its value."""
        request = pb.ResumeRecoveryRequest(
            id=id,
            request_id=str(uuid.uuid4()),
            overrides=_overrides(skip, execute),
            stop_on_halt=stop_on_halt,
            strict=strict,
            strict_reads=strict_reads,
            debug=debug,
        )
        server = self._connection
        return _values.recovery(server.call(server.recoveries.ResumeRecovery, request).recovery)

    def get(self, id: str) -> Recovery:
        server, request = self._connection, pb.GetRecoveryRequest(id=id)
        return _values.recovery(server.call(server.recoveries.GetRecovery, request).recovery)

    def recoveries(self) -> Iterator[Recovery]:
        """Newest first."""
        server, request = self._connection, pb.ListRecoveriesRequest()
        while True:
            page = server.call(server.recoveries.ListRecoveries, request)
            yield from map(_values.recovery, page.recoveries)
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    def checkpoints(self, id: str) -> Iterator[Checkpoint]:
        """Oldest first."""
        server, request = self._connection, pb.ListCheckpointsRequest(id=id)
        while True:
            page = server.call(server.recoveries.ListCheckpoints, request)
            yield from map(_values.checkpoint, page.checkpoints)
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    def cancel(self, id: str) -> Recovery:
        """Stop a recovery. It can be resumed."""
        server, request = self._connection, pb.CancelRecoveryRequest(id=id)
        return _values.recovery(server.call(server.recoveries.CancelRecovery, request).recovery)

    def delete(self, id: str) -> None:
        server = self._connection
        server.call(server.recoveries.DeleteRecovery, pb.DeleteRecoveryRequest(id=id))

    def report(self, id: str) -> dict[str, Any]:
        server, request = self._connection, pb.GetReportRequest(id=id)

        def fetch() -> bytes:
            pieces = server.recoveries.GetReport(request, timeout=DEADLINE_SECONDS)
            return b"".join(piece.data for piece in pieces)

        report: dict[str, Any] = json.loads(server.retry(fetch))
        return report

    def download(
        self,
        id: str,
        *,
        target: StrPath | None = None,
        output: StrPath | None = None,
        checkpoint: int | None = None,
        replace: bool = False,
    ) -> Unpacked | None:
        """Unpack the result, or a checkpoint, into `target`, save it as `output`, or both.

        With `replace`, what is already at either path moves to a backup beside it.
        Returns None if there is no target.
        """
        return _download.download(
            self._connection,
            pb.DownloadTarballRequest(id=id, checkpoint=checkpoint or 0),
            None if target is None else local_path(target),
            None if output is None else local_path(output),
            replace,
        )

    def exec(
        self,
        command: str | Sequence[str],
        *,
        dir: StrPath | None = None,
        recovery: str | None = None,
        checkpoint: int | None = None,
        output: StrPath | None = None,
        timeout: float | None = None,
        stdin: bytes = b"",
        image: str = "",
        on_stdout: Callable[[bytes], object] | None = None,
        on_stderr: Callable[[bytes], object] | None = None,
        on_notice: Callable[[str], object] = _ignore,
    ) -> Execution:
        """Run a command on a copy of `dir` or of a recovery's project, or else in an empty folder.

        A string is a line for bash. A command that fails, or meets a limit, raises nothing.
        `output` is a new file for the resulting tree, as a gzipped tar.
        """
        if dir is not None and recovery is not None:
            raise BadInputError("Give a folder or a recovery, not both.")
        if recovery == "" or not (timeout is None or 0 < timeout < 1e10):
            raise BadInputError("The recovery's id is empty, or the timeout is out of range.")
        folder = None if dir is None else local_path(dir)
        words = ["bash", "-c", command] if isinstance(command, str) else command
        spec = execution_pb2.ExecutionSpec(
            argv=map(os.fsencode, words),
            recovery_id=recovery or "",
            checkpoint=checkpoint or 0,
            image=image.strip(),
            author=user.default_author(str(folder or "")),
            return_tree=output is not None,
        )
        if timeout:
            spec.timeout.FromNanoseconds(round(timeout * 1e9))
        copy = _copy.scan(folder) if folder else _copy.Copy()
        saved = None if output is None else local_path(output)
        return _execution.execute(
            self._connection, spec, copy, stdin, saved, on_stdout, on_stderr, on_notice
        )

    def checks(self) -> tuple[Check, ...]:
        """Try the parts of the server that a recovery needs."""
        server, request = self._connection, info_pb2.GetServerInfoRequest(run_checks=True)
        return tuple(map(_values.check, server.call(server.info.GetServerInfo, request).checks))


def _overrides(skip: Iterable[int], execute: Mapping[int, str | None] | None) -> list[pb.Override]:
    return [pb.Override(event=event, action=pb.OVERRIDE_ACTION_SKIP) for event in set(skip)] + [
        pb.Override(event=event, action=pb.OVERRIDE_ACTION_EXECUTE, command=command)
        for event, command in (execute or {}).items()
    ]
