"""Ends a stream once its token no longer holds.

The token is checked again at every message, either way, so nothing passes after a revocation. A
stream with nothing to say is checked by the clock, or it would keep its sandbox and its thread.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from typing import Any

import grpc

from replaybox.api.calls import Calls
from replaybox.core.errors import BadInputError
from replaybox.store.errors import StoreError

_CHECK_SECONDS = 1.0
_GRACE_SECONDS = 2.0  # for a call to end by itself, which is the only way to give it a status


class StreamGuard(grpc.ServerInterceptor):
    def __init__(self) -> None:
        # gRPC takes its interceptors before the store, which knows the tokens, may be opened.
        self.call: Calls | None = None

    def intercept_service(
        self, continuation: Callable[[Any], Any], handler_call_details: grpc.HandlerCallDetails
    ) -> Any:
        handler, call = continuation(handler_call_details), self.call
        if not (handler and call and handler_call_details.method.startswith("/replaybox.")):
            return handler
        kinds: dict[str, Callable[[Calls, Any], Any]] = {
            "unary_stream": _sending,
            "stream_unary": _receiving,
            "stream_stream": lambda call, inner: _sending(call, _receiving(call, inner)),
        }
        for kind, guard in kinds.items():
            if inner := getattr(handler, kind):
                return handler._replace(**{kind: _watched(call, guard(call, inner), kind)})
        return handler


def _receiving(call: Calls, inner: Any) -> Any:
    def behave(requests: Iterator[Any], context: grpc.ServicerContext) -> Any:
        def checked() -> Iterator[Any]:
            for request in requests:
                call.identify(context)
                yield request
            call.identify(context)

        return inner(checked(), context)

    return behave


def _sending(call: Calls, inner: Any) -> Any:
    def behave(request: Any, context: grpc.ServicerContext) -> Iterator[Any]:
        with closing(inner(request, context)) as responses:
            for response in responses:
                call.confirm(context)
                yield response
        call.confirm(context)  # or a watch that was told to stop would end with OK

    return behave


def _watched(call: Calls, inner: Any, kind: str) -> Any:
    def answer(request: Any, context: grpc.ServicerContext) -> Any:
        with closing(_Watched(call, context)) as watched:
            return inner(request, watched)

    def stream(request: Any, context: grpc.ServicerContext) -> Iterator[Any]:
        with closing(_Watched(call, context)) as watched:
            yield from inner(request, watched)

    return stream if kind.endswith("_stream") else answer


class _Watched:
    """A call's context, to which a revocation looks like the caller hanging up."""

    def __init__(self, call: Calls, context: grpc.ServicerContext) -> None:
        self._call, self._context = call, context
        self._callbacks: list[Callable[[], None]] = []
        self._revoked = False
        self._ended = threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def is_active(self) -> bool:
        return not self._revoked and self._context.is_active()

    def add_callback(self, callback: Callable[[], None]) -> bool:
        """After a revocation it is called twice."""
        self._callbacks.append(callback)
        return not self._revoked and self._context.add_callback(callback)

    def close(self) -> None:
        self._ended.set()

    def _watch(self) -> None:
        while not self._revoked:
            if self._ended.wait(_CHECK_SECONDS) or not self._context.is_active():
                return
            try:
                with suppress(StoreError):  # no message passes meanwhile either
                    self._call.identify(self._context)
            except BadInputError:
                self._revoked = True
        for callback in self._callbacks:
            callback()
        if not self._ended.wait(_GRACE_SECONDS):
            self._context.cancel()  # it waits for a caller who neither sends nor reads
