"""The channel to a server: its stubs, retries, and gRPC statuses as the client's own errors."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import grpc
import tenacity
from google.rpc import error_details_pb2
from grpc_status import rpc_status

from replaybox.client._errors import BadInputError, ReplayboxError
from replaybox.v1 import blobs_pb2_grpc, info_pb2_grpc, recovery_pb2_grpc

T = TypeVar("T")

DEADLINE_SECONDS = 300
_ATTEMPTS = 6
_CHANNEL_OPTIONS = [
    ("grpc.enable_http_proxy", 0),  # gRPC would send even loopback traffic to $http_proxy
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.keepalive_time_ms", 360_000),  # servers refuse pings less than five minutes apart
]
_CALLERS_FAULT = {
    grpc.StatusCode.INVALID_ARGUMENT,
    grpc.StatusCode.NOT_FOUND,
    grpc.StatusCode.ALREADY_EXISTS,
    grpc.StatusCode.FAILED_PRECONDITION,
    grpc.StatusCode.OUT_OF_RANGE,
}


class Connection:
    def __init__(self, address: str) -> None:
        self._address = address
        self.channel = grpc.insecure_channel(address, _CHANNEL_OPTIONS)
        self.blobs = blobs_pb2_grpc.BlobServiceStub(self.channel)
        self.info = info_pb2_grpc.InfoServiceStub(self.channel)
        self.recoveries = recovery_pb2_grpc.RecoveryServiceStub(self.channel)

    def call(self, method: "grpc.UnaryUnaryMultiCallable[Any, T]", request: object) -> T:
        return self.retry(lambda: method(request, timeout=DEADLINE_SECONDS))

    def retry(self, attempt: Callable[[], T]) -> T:
        """Run `attempt`, which must be safe to repeat, until the server is reachable."""
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_is_transient),
            stop=tenacity.stop_after_attempt(_ATTEMPTS),
            wait=tenacity.wait_exponential(multiplier=0.1),
            reraise=True,
        )
        try:
            return retrying(attempt)
        except grpc.RpcError as error:
            raise self._translate(error) from None

    def stream(self, reopen: Callable[[], "grpc._CallIterator[T]"]) -> Iterator[T]:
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
            while (message := self.retry(receive)) is not None:
                yield message
        finally:
            if call:
                call.cancel()

    def _translate(self, error: Any) -> ReplayboxError:
        info = error_details_pb2.ErrorInfo()
        if status := rpc_status.from_call(error):
            for detail in status.details:
                detail.Unpack(info)
        if not info.reason:
            return ReplayboxError(
                f"No answer from a replaybox server at {self._address} ({error.details()}). "
                "Check the address, and that `replaybox serve` is running there.",
                reason=error.code().name,
            )
        callers = error.code() in _CALLERS_FAULT or info.reason == "LIMIT_EXCEEDED"
        return (BadInputError if callers else ReplayboxError)(error.details(), reason=info.reason)


def _is_transient(error: BaseException) -> bool:
    return isinstance(error, grpc.RpcError) and error.code() == grpc.StatusCode.UNAVAILABLE
