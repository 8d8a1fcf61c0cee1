"""The dashboard's pages."""

import re
import tempfile
from collections.abc import Callable
from datetime import date
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response, StreamingResponse
from starlette.routing import Mount, Route

from replaybox.client import BadInputError, Client, ReplayboxError
from replaybox.core.sessions import ENDINGS
from replaybox.core.text import terms_of
from replaybox.display import facts
from replaybox.display.transcripts import brief, templates
from replaybox.web import asking
from replaybox.web.json_api import JsonApi
from replaybox.web.plot import activity

_ROWS, _EVENTS, _PREVIEW = 50, 200, 2000
_FIELDS = ("q", "project", "ending", "since", "tag", "tool")
_EXPORTS = {"html": "text/html", "json": "application/json", "md": "text/markdown"}
_ASSETS = {"dashboard.css": "text/css", "dashboard.js": "text/javascript"}


def dashboard(client: Client, base: str) -> Starlette:
    next(client.recoveries(), None)  # a wrong address or token is reported before any page
    routes = [*Pages(client, base).routes(), *JsonApi(client).routes()]
    return Starlette(routes=[Mount(base, routes=routes)])


class Pages:
    def __init__(self, client: Client, base: str) -> None:
        self._client = client
        self._templates = templates(__package__)
        self._templates.globals |= {"base": base, "endings": ENDINGS, "events_a_page": _EVENTS}

    def routes(self) -> list[Route]:
        pages: dict[str, Callable[[Request], Response]] = {
            "/": self._sessions,
            "/sessions/{id}": self._session,
            "/sessions/{id}/events/{number:int}": self._event,
            "/recoveries": self._recoveries,
            "/recoveries/{id}": self._report,
        }
        pages |= {f"/sessions/{{id}}/export.{end}": partial(self._export, end) for end in _EXPORTS}
        pages |= {f"/{name}": partial(self._asset, name) for name in _ASSETS}
        return [Route(path, partial(self._explained, page)) for path, page in pages.items()]

    def _explained(self, page: Callable[[Request], Response], request: Request) -> Response:
        try:
            return page(request)
        except ReplayboxError as error:
            return self._render("error", asking.status_of(error), error=str(error))

    def _render(self, name: str, status: int = 200, **values: object) -> Response:
        return HTMLResponse(self._templates.get_template(f"{name}.html").render(values), status)

    def _sessions(self, request: Request) -> Response:
        asked = {name: asking.text(request, name) for name in _FIELDS}
        wanted, offset = asking.filters(request), asking.number(request, "offset")
        page: dict[str, Any] = wanted | {"limit": _ROWS + 1, "offset": offset}
        values: dict[str, Any] = {"asked": asked}
        if asked["q"] or asked["tool"]:
            hits = self._client.search(asked["q"], tool=asked["tool"], **page)
            terms = sorted(terms_of(asked["q"]), key=len, reverse=True) if asked["q"] else []
            split = re.compile(f"({'|'.join(map(re.escape, terms))})", re.IGNORECASE).split
            values["hits"] = [
                (hit, split(hit.text) if terms else [hit.text]) for hit in hits[:_ROWS]
            ]
            more = len(hits) > _ROWS
        else:
            sessions, stats = self._client.sessions(**page), self._client.session_stats(**wanted)
            values |= {"sessions": sessions[:_ROWS], "total": stats.total}
            values["plot"], more = activity(stats.days, date.today()), len(sessions) > _ROWS
        values["next"] = f"?{urlencode(asked | {'offset': offset + _ROWS})}" if more else ""
        return self._render("sessions", **values)

    def _session(self, request: Request) -> Response:
        session = self._client.session(request.path_params["id"])
        start = asking.number(request, "start")
        events = self._client.events(
            session.id, start=start, limit=_EVENTS, max_characters=_PREVIEW
        )
        return self._render(
            "session", session=session, brief=brief(session), events=list(events), start=start
        )

    def _event(self, request: Request) -> Response:
        id, number = request.path_params["id"], request.path_params["number"]
        for event in self._client.events(id, start=number, limit=1):
            return self._render("event", event=event)
        raise BadInputError(f"That session has no event {number}.", reason="EVENT_NOT_FOUND")

    def _export(self, format: Any, request: Request) -> Response:
        id = self._client.session(request.path_params["id"]).id
        headers = {"Content-Disposition": f'attachment; filename="{facts.file_name(id, format)}"'}
        pieces = self._client.export_session(id, format)
        return StreamingResponse(pieces, headers=headers, media_type=_EXPORTS[format])

    def _recoveries(self, request: Request) -> Response:
        offset = asking.number(request, "offset")
        found = list(islice(self._client.recoveries(), offset, offset + _ROWS + 1))
        more = f"?offset={offset + _ROWS}" if len(found) > _ROWS else ""
        return self._render("recoveries", recoveries=found[:_ROWS], next=more)

    def _report(self, request: Request) -> Response:
        """The page brings its own policy, which names its script by hash."""
        with tempfile.TemporaryDirectory(prefix="replaybox-") as folder:
            saved = Path(folder, "report.html")
            self._client.save_page(request.path_params["id"], saved)
            page = saved.read_bytes()
        return HTMLResponse(page, headers={"Content-Security-Policy": "frame-ancestors 'none'"})

    def _asset(self, name: str, _: Request) -> Response:
        return Response(self._templates.get_template(name).render(), media_type=_ASSETS[name])
