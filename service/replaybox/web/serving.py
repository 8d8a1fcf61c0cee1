"""Who is served over HTTP: this machine's programs, with the address that was printed."""

import secrets
import signal
import socket
from collections.abc import Callable
from contextlib import suppress

import uvicorn
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp

from replaybox.client import BadInputError

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def serve(make: Callable[[str], ASGIApp], port: int, ready: Callable[[str], None]) -> None:
    """`make` is given the secret start of every path, and `ready` the address up to there."""
    token = secrets.token_urlsafe(32)
    application = _guarded(make(f"/{token}"), token)
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise BadInputError(
            f"Cannot listen on port {port}: {error.strerror}. Choose another, or leave --port out."
        ) from None
    with listener:
        ready(f"http://127.0.0.1:{listener.getsockname()[1]}/{token}/")
        config = uvicorn.Config(application, log_level="error", timeout_graceful_shutdown=1)
        # uvicorn stops, and then passes the signal on. Ending by either is no failure.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _guarded(application: ASGIApp, token: str) -> ASGIApp:
    """The token starts every path. A cookie would also go to every other port on this host."""

    async def guard(request: Request, proceed: RequestResponseEndpoint) -> Response:
        given = request.scope["raw_path"].removeprefix(b"/").partition(b"/")[0]
        if secrets.compare_digest(given, token.encode()):
            response = await proceed(request)
        else:
            response = PlainTextResponse("Use the address that replaybox printed.", 403)
        for name, value in _HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    guarded = BaseHTTPMiddleware(application, dispatch=guard)
    return TrustedHostMiddleware(guarded, allowed_hosts=["127.0.0.1", "localhost"])
