"""What a caller can do with recoveries. A caller sees only those that it owns."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import suppress

import msgspec

from replaybox.core.errors import BadInputError
from replaybox.core.patterns import regex
from replaybox.core.revision import engine_revision
from replaybox.jobs.inputs import require
from replaybox.jobs.model import (
    KIND,
    Amendment,
    Inputs,
    JobStatus,
    Message,
    Recovery,
    Spec,
    sendable,
)
from replaybox.jobs.runner import Runner
from replaybox.logs.kinds import ALL_KINDS
from replaybox.store.errors import LeaseLostError, StoreError
from replaybox.store.garbage import collect
from replaybox.store.records import Job
from replaybox.store.states import ACTIVE, Move, State
from replaybox.store.store import Store

_POLL_SECONDS = 0.25  # how soon a watch sees what another process wrote
_SHA256 = regex(r"[0-9a-f]{64}")


class Recoveries:
    """Each change is tried against the record as last read, and again if that has moved on."""

    def __init__(self, store: Store, runner: Runner) -> None:
        self._store = store
        self._records = store.records
        self._runner = runner

    def create(
        self,
        owner: str,
        spec: Spec,
        inputs: Inputs,
        request_id: str = "",
        *,
        working: bool = False,
        screen: Callable[[], None] = lambda: None,
    ) -> Recovery:
        """`screen` may raise to refuse a recovery that would be new."""
        encoded_inputs = msgspec.msgpack.encode(inputs)
        # As plain values, since the header of an encoded struct depends on its unset fields too.
        encoded_spec = msgspec.msgpack.encode(msgspec.to_builtins(spec))
        fingerprint = hashlib.sha256(encoded_spec + encoded_inputs).hexdigest()
        spec = msgspec.structs.replace(spec, event_kinds=sorted(ALL_KINDS))
        reuse, request_id = _SHA256.fullmatch(request_id), _tie_to_engine(request_id)
        job = self._records.requested(owner, request_id)  # a retry meets no limit
        if job and job.fingerprint == fingerprint:
            if reuse and (Recovery.of(job).status.fetch_failed or not self._is_whole(job)):
                self._records.retire(job)
                job = None
            elif job.working:
                job = self._records.renew(job, working=working)
        if job is None:
            self._runner.admit(spec)
            self._store.quota.require_room(owner)
            needs = require(self._store.uploads, owner, inputs.chunks())
            if self._runner.served:  # an embedded job's own reading refuses them as soon
                screen()
            with self._runner.admission(owner):
                job, new = self._records.create(
                    owner=owner,
                    kind=KIND,
                    request_id=request_id,
                    fingerprint=fingerprint,
                    holder=self._runner.holder,
                    spec=msgspec.msgpack.encode(spec),
                    status=msgspec.msgpack.encode(JobStatus()),
                    inputs=encoded_inputs,
                    needs=needs,
                    served=self._runner.served,
                    working=working,
                )
                if new:
                    self._runner.submit(job)
        if job.fingerprint != fingerprint:
            raise BadInputError(
                f"That request id already made recovery {job.id}, from a different request. "
                "Use a new one.",
                reason="REQUEST_ID_REUSED",
            )
        return self._current(job)

    def get(self, owner: str, prefix: str) -> Recovery:
        prefix = prefix.strip().lower()
        found = self._records.matching(owner, KIND, prefix, 5) if prefix.isalnum() else []
        if not found:
            raise BadInputError(
                f"There is no recovery {sendable(prefix, 40)!r}. `replaybox jobs` lists them.",
                reason="RECOVERY_NOT_FOUND",
            )
        if len(found) > 1:
            raise BadInputError(
                f"Several recoveries start with {prefix!r}, such as "
                f"{', '.join(job.id for job in found)}. Give more of the id.",
                reason="AMBIGUOUS_ID",
            )
        return self._current(found[0])

    def page(self, owner: str, after: tuple[int, str] | None, limit: int) -> list[Recovery]:
        return [self._current(job) for job in self._records.page(owner, KIND, after, limit)]

    def watch(
        self, owner: str, prefix: str, cursor: int | None, wanted: Callable[[], bool]
    ) -> Iterator[tuple[Recovery, list[Message], int]]:
        """The recovery, new messages and the cursor after them, on each change until it stops."""
        job = self.get(owner, prefix).job
        if cursor is None:
            cursor = self._records.messages_before(job)
        sent = None
        while wanted():
            version = self._records.version
            # The record is read first: once it has stopped, no message can still arrive.
            recovery = self.get(owner, job.id)
            while batch := self._records.message(job.id, cursor + 1):
                cursor, sent = cursor + 1, recovery
                yield recovery, msgspec.msgpack.decode(batch, type=list[Message]), cursor
            if recovery != sent:
                sent = recovery
                yield recovery, [], cursor
            if recovery.job.state not in ACTIVE:
                return
            self._records.wait(version, _POLL_SECONDS)

    def resume(
        self, owner: str, prefix: str, amendment: Amendment, request_id: str = ""
    ) -> Recovery:
        while True:
            recovery = self.get(owner, prefix)
            job = recovery.job
            if request_id and request_id == job.resume_id:
                return recovery
            if job.state not in Move.RESUME.sources:
                instead = "Download it" if job.state == State.COMPLETE else "Let it finish"
                raise BadInputError(
                    f"Recovery {job.id} is {job.state}, so there is nothing to resume. {instead}.",
                    reason="WRONG_STATE",
                )
            self._refuse_past_overrides(recovery, amendment)
            self._store.quota.require_room(owner)
            with suppress(LeaseLostError), self._runner.admission(owner):
                job = self._records.write(
                    job,
                    move=Move.RESUME,
                    run=job.run + 1,
                    holder=self._runner.holder,
                    served=self._runner.served,
                    attempts=0,
                    resume_id=request_id,
                    spec=msgspec.msgpack.encode(amendment.apply(recovery.spec)),
                    status=msgspec.msgpack.encode(JobStatus()),
                )
                self._runner.submit(job)
                return Recovery.of(job)

    def cancel(self, owner: str, prefix: str) -> Recovery:
        while (recovery := self.get(owner, prefix)).job.state in ACTIVE:
            with suppress(LeaseLostError):
                job = self._records.write(recovery.job, move=Move.CANCEL)
                self._runner.stop(job.id)  # another process's run notices by its lease
                return Recovery.of(job)
        return recovery

    def delete(self, owner: str, prefix: str) -> None:
        while (job := self.get(owner, prefix).job).state not in ACTIVE:
            with suppress(LeaseLostError):
                self._store.delete(job)
                collect(self._store)
                return
        raise BadInputError(
            f"Recovery {job.id} is {job.state}. Cancel it before deleting it.", reason="WRONG_STATE"
        )

    def _is_whole(self, job: Job) -> bool:
        """A damaged job would fail each command that reused it."""
        try:
            content = self._store.content(job.id)
            for digest in content:
                content.get(digest)
        except StoreError as error:
            if not error.fault:
                raise
            return False
        return True

    def _current(self, job: Job) -> Recovery:
        """The recovery, taken over or interrupted first if whoever was to run it is gone."""
        if job.state in ACTIVE and not self._runner.attends(job):
            self._runner.rescue(job)
            job = self._records.get(job.id) or job
        return Recovery.of(job)

    def _refuse_past_overrides(self, recovery: Recovery, amendment: Amendment) -> None:
        job = recovery.job
        last = self._records.checkpoint(job.id, job.checkpoints)
        for event, override in amendment.overrides.items():
            if last and event < last.next_event and override != recovery.spec.overrides.get(event):
                raise BadInputError(
                    f"Event {event} is already replayed: recovery {job.id} goes on from event "
                    f"{last.next_event}. To override it, start a new recovery."
                )


def _tie_to_engine(request_id: str) -> str:
    """The id to store. One that asks for reuse finds only what this engine made.

    A client asks for reuse by giving a hash of the request as its id, as released clients do too.
    Any other id marks a retry, and finds its recovery across an upgrade.
    """
    if _SHA256.fullmatch(request_id):
        return f"{request_id}\t{engine_revision()}"  # no caller's id holds a tab
    return request_id
