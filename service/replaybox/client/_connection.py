"""The channel to a server: its stubs, retries, and gRPC statuses as the client's own errors."""

import re
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import grpc
import tenacity
from google.rpc import error_details_pb2
from grpc import StatusCode
from grpc_status import rpc_status

from replaybox.client._channel import bearer, open_channel, uses_tls
from replaybox.core.chunks import Intake
from replaybox.core.errors import BadInputError, ReplayboxError
from replaybox.core.patterns import regex
from replaybox.v1 import blobs_pb2_grpc, execution_pb2_grpc, info_pb2_grpc, recovery_pb2_grpc

T = TypeVar("T")
Tell = Callable[[str], None]  # is told of an outage, once

DEADLINE_SECONDS = 300
PATIENCE_SECONDS = 120.0  # for a server that has answered before, and so may be restarting
_FIRST_CONTACT_SECONDS = 3.0
_CALLERS_FAULT = {
    StatusCode.INVALID_ARGUMENT,
    StatusCode.NOT_FOUND,
    StatusCode.ALREADY_EXISTS,
    StatusCode.FAILED_PRECONDITION,
    StatusCode.OUT_OF_RANGE,
}
# What gRPC itself reports of a server that dies or stops under a call.
_BROKEN = {StatusCode.UNAVAILABLE, StatusCode.CANCELLED, StatusCode.INTERNAL, StatusCode.UNKNOWN}
_BAD_CERTIFICATE = regex(r"CERTIFICATE_VERIFY|peer name|hostname verification", re.IGNORECASE)


class Connection:
    def __init__(
        self,
        address: str,
        token: str | None = None,
        ca_cert: Path | None = None,
        insecure: bool = False,
        *,
        hosted: bool = False,
        intake: Intake | None = None,
    ) -> None:
        self.hosted = hosted  # the server is in this process
        self.intake = intake
        self._address = address
        self._tls = uses_tls(address, ca_cert)
        self._metadata = bearer(token, address, protected=self._tls or insecure) if token else ()
        self._reached = False
        self.channel = open_channel(address, ca_cert)
        self.blobs = self.stub(blobs_pb2_grpc.BlobServiceStub)
        self.executions = self.stub(execution_pb2_grpc.ExecutionServiceStub)
        self.info = self.stub(info_pb2_grpc.InfoServiceStub)
        self.recoveries = self.stub(recovery_pb2_grpc.RecoveryServiceStub)

    def stub(self, kind: Callable[[Any], T]) -> T:
        stub = kind(self.channel)
        # gRPC's call credentials work only over TLS, and loopback needs none.
        for name, method in vars(stub).items():
            setattr(stub, name, partial(method, metadata=self._metadata))
        return stub

    def call(self, method: "grpc.UnaryUnaryMultiCallable[Any, T]", request: object) -> T:
        return self.retry(lambda: method(request, timeout=DEADLINE_SECONDS))

    def retry(self, attempt: Callable[[], T], tell: Tell | None = None) -> T:
        """Run `attempt`, which must be safe to repeat, until the server is reachable."""
        began: float | None = None

        def gives_up(state: tenacity.RetryCallState) -> bool:
            nonlocal began
            assert state.outcome
            reason = _reason(state.outcome.exception())
            self._reached |= bool(reason)
            patient = self._reached and reason in ("", "STOPPING", "STORE_UNAVAILABLE")
            if began is None:
                # A watch may have been quiet for hours before it broke.
                began = time.monotonic() if self._reached else state.start_time
                if patient and tell:
                    tell(
                        f"Lost the server at {self._address}. "
                        f"Trying again for up to {PATIENCE_SECONDS:g} s."
                    )
            waited = time.monotonic() - began
            return waited > (PATIENCE_SECONDS if patient else _FIRST_CONTACT_SECONDS)

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_is_transient),
            stop=gives_up,
            wait=tenacity.wait_exponential(multiplier=0.1, max=0.5),
            reraise=True,
        )
        try:
            result = retrying(attempt)
        except grpc.RpcError as error:
            failure = self.translate(error)
            self._reached = bool(_reason(error))  # or tidying up would wait all over again
            raise failure from None
        except KeyboardInterrupt:
            self._reached = False
            raise
        self._reached = True
        return result

    def stream(
        self, reopen: Callable[[], "grpc._CallIterator[T]"], tell: Tell | None = None
    ) -> Iterator[T]:
        """The messages of a call. After a break, `reopen` must ask only for the rest."""
        call = None

        def receive() -> T | None:
            nonlocal call
            call = call or reopen()
            try:
                return next(call, None)
            except grpc.RpcError:
                call = None
                raise

        try:
            while (message := self.retry(receive, tell)) is not None:
                yield message
        finally:
            if call:
                call.cancel()

    def translate(self, error: Any) -> ReplayboxError:
        code, details, where = error.code(), error.details() or "", self._address
        if code == StatusCode.UNAUTHENTICATED:
            fault = (
                "does not accept this token: it is mistyped, revoked or for another server"
                if self._metadata
                else "needs a token"
            )
            return BadInputError(
                f"The server at {where} {fault}. Its operator makes one with `replaybox token "
                "create`; give it with --token-file or REPLAYBOX_TOKEN.",
                reason="UNAUTHENTICATED",
            )
        if reason := _reason(error):
            callers = code in _CALLERS_FAULT or reason == "LIMIT_EXCEEDED"
            return (BadInputError if callers else ReplayboxError)(details, reason=reason)
        if _BAD_CERTIFICATE.search(details):
            return BadInputError(
                f"The certificate of {where} is not trusted, has expired or names another host, "
                "so nothing was sent. Give its authority's certificate with --ca-cert, and use a "
                f"host name that it lists. ({details})",
                reason="BAD_CERTIFICATE",
            )
        if code == StatusCode.RESOURCE_EXHAUSTED:
            message = f"The server at {where} refused the call as too much ({details})."
        elif code == StatusCode.UNIMPLEMENTED:
            message = f"The server at {where} does not offer this. Check its address and release."
        elif self._reached:
            message = (
                f"Lost the server at {where} ({details}). "
                "Check that `replaybox serve` is running there."
            )
        else:
            tls = "that it uses TLS" if self._tls else "whether it needs tls:// before it"
            message = (
                f"No answer from a replaybox server at {where} ({details}). "
                f"Check the address, {tls}, and that `replaybox serve` is running there."
            )
        return ReplayboxError(message, reason=code.name)


def _reason(error: Any) -> str:
    """Empty unless the service itself refused the call."""
    info = error_details_pb2.ErrorInfo()
    if status := rpc_status.from_call(error):
        for detail in status.details:
            detail.Unpack(info)
    return str(info.reason)


def _is_transient(error: BaseException) -> bool:
    if not isinstance(error, grpc.RpcError) or _BAD_CERTIFICATE.search(error.details() or ""):
        return False
    return error.code() in ({StatusCode.UNAVAILABLE} if _reason(error) else _BROKEN)
