"""Who may see the dashboard: this machine's browser, with the address that was printed."""

import secrets
import signal
import socket
from collections.abc import Callable
from contextlib import suppress

import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount

from replaybox.client import BadInputError, Client
from replaybox.web.pages import Pages

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def serve(client: Client, port: int, ready: Callable[[str], None]) -> None:
    next(client.recoveries(), None)  # a wrong address or token is reported before any page
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise BadInputError(
            f"Cannot listen on port {port}: {error.strerror}. Choose another, or leave --port out."
        ) from None
    with listener:
        token = secrets.token_urlsafe(32)
        ready(f"http://127.0.0.1:{listener.getsockname()[1]}/{token}/")
        config = uvicorn.Config(
            _application(client, token), log_level="error", timeout_graceful_shutdown=1
        )
        # uvicorn stops, and then passes the signal on. Ending by either is no failure.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _application(client: Client, token: str) -> Starlette:
    """The token starts every path. A cookie would also go to every other port on this host."""

    async def guard(request: Request, proceed: RequestResponseEndpoint) -> Response:
        given = request.scope["raw_path"].removeprefix(b"/").partition(b"/")[0]
        if secrets.compare_digest(given, token.encode()):
            response = await proceed(request)
        else:
            response = PlainTextResponse("Open the address that `replaybox ui` printed.", 403)
        for name, value in _HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    return Starlette(
        routes=[Mount(f"/{token}", routes=Pages(client, f"/{token}").routes())],
        middleware=[
            Middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"]),
            Middleware(BaseHTTPMiddleware, dispatch=guard),
        ],
    )
