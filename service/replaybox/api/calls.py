"""What surrounds every call: who makes it, and how its errors reach them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import grpc
from grpc import StatusCode

from replaybox.core.errors import BadInputError, LimitError, ReplayboxError, SandboxError
from replaybox.jobs.model import Failure, sendable
from replaybox.jobs.run import Log, describe, origin
from replaybox.store.errors import StoreError
from replaybox.store.tokens import LOCAL_CALLER, Tokens

Identify = Callable[[grpc.ServicerContext], str]

# An error's reason decides if it is listed, and otherwise its class.
CODES: dict[str | type[Exception], StatusCode] = {
    "TOKEN_MISSING": StatusCode.UNAUTHENTICATED,
    "TOKEN_INVALID": StatusCode.UNAUTHENTICATED,
    "RECOVERY_NOT_FOUND": StatusCode.NOT_FOUND,
    "CHECKPOINT_NOT_FOUND": StatusCode.NOT_FOUND,
    "SESSION_NOT_FOUND": StatusCode.NOT_FOUND,
    "REQUEST_ID_REUSED": StatusCode.ALREADY_EXISTS,
    "BLOBS_MISSING": StatusCode.FAILED_PRECONDITION,
    "CLASSIFIER_UNAVAILABLE": StatusCode.FAILED_PRECONDITION,
    "WRONG_STATE": StatusCode.FAILED_PRECONDITION,
    "NO_REPORT": StatusCode.FAILED_PRECONDITION,
    "NO_RESULT": StatusCode.FAILED_PRECONDITION,
    "TARBALL_CHANGED": StatusCode.FAILED_PRECONDITION,
    "BAD_OFFSET": StatusCode.OUT_OF_RANGE,
    "LIMIT_EXCEEDED": StatusCode.RESOURCE_EXHAUSTED,
    "NO_DOCKER": StatusCode.UNAVAILABLE,
    "SANDBOX_FAILED": StatusCode.UNAVAILABLE,
    "DISK_FULL": StatusCode.RESOURCE_EXHAUSTED,
    "STORE_UNAVAILABLE": StatusCode.UNAVAILABLE,
    "STORE_DAMAGED": StatusCode.DATA_LOSS,
    BadInputError: StatusCode.INVALID_ARGUMENT,
    LimitError: StatusCode.RESOURCE_EXHAUSTED,
    SandboxError: StatusCode.UNAVAILABLE,
    StoreError: StatusCode.INTERNAL,
    Exception: StatusCode.INTERNAL,
}

# Sent twice, once percent-encoded, and a status must stay under 8 KiB.
_MESSAGE_CHARACTERS = 400


def code_of(failure: Failure) -> int:
    """Of a job's failure, whose error is long gone."""
    code = CODES.get(failure.reason) or CODES[BadInputError if failure.bad_input else Exception]
    return code.value[0]


def token_holders(tokens: Tokens) -> Identify:
    """Callers of a port. The store is asked each time, so a revocation holds at once."""

    def identify(context: grpc.ServicerContext) -> str:
        header = dict(context.invocation_metadata()).get("authorization")
        if header is None:
            if not tokens.exist():
                return LOCAL_CALLER
            raise BadInputError(
                "This server needs a token. Ask its operator for one, and give it with "
                "--token-file, REPLAYBOX_TOKEN or the header `authorization: Bearer TOKEN`.",
                reason="TOKEN_MISSING",
            )
        scheme, _, secret = str(header).strip().partition(" ")
        if scheme.lower() == "bearer" and (caller := tokens.caller(secret.strip())):
            return caller
        raise BadInputError(
            "The bearer token is unknown to this server, or was revoked. "
            "Ask its operator for a new one.",
            reason="TOKEN_INVALID",
        )

    return identify


class Calls:
    def __init__(self, log: Log, identify: Identify, count_error: Callable[[str], None]) -> None:
        self._log = log
        self.identify = identify
        self._count_error = count_error

    @contextmanager
    def __call__(self, context: grpc.ServicerContext) -> Iterator[str]:
        """Yields the caller, and ends the call with the right status if the block raises."""
        try:
            yield self.identify(context)
        except grpc.RpcError:
            raise  # the caller hung up
        except Exception as error:
            cause = error if context.is_active() else self._refusal(context) or error
            if not isinstance(cause, ReplayboxError):
                self._log("call failed", where=origin(cause))
            failure = describe(cause)
            keys: list[str | type] = [failure.reason, *type(cause).__mro__]
            code = next(CODES[key] for key in keys if key in CODES)
            self._count_error(code.name)
            if code in (StatusCode.UNAUTHENTICATED, StatusCode.RESOURCE_EXHAUSTED):
                self._log("call refused", reason=failure.reason, peer=context.peer())
            _abort(context, code, failure)

    def confirm(self, context: grpc.ServicerContext) -> None:
        """End the call unless its token still holds."""
        with self(context):
            pass

    def _refusal(self, context: grpc.ServicerContext) -> Exception | None:
        """Work that a revocation stopped fails in its own words, which would hide the cause."""
        try:
            with suppress(StoreError):
                self.identify(context)
        except BadInputError as refusal:
            return refusal
        return None


def _abort(context: grpc.ServicerContext, code: StatusCode, failure: Failure) -> None:
    from google.rpc import error_details_pb2, status_pb2
    from grpc_status import rpc_status

    message = sendable(failure.message, _MESSAGE_CHARACTERS)
    status = status_pb2.Status(code=code.value[0], message=message)
    status.details.add().Pack(
        error_details_pb2.ErrorInfo(reason=failure.reason, domain="replaybox")
    )
    context.abort_with_status(rpc_status.to_status(status))
