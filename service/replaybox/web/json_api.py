"""The dashboard's data as JSON, for scripts. docs/sessions.md describes it."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from typing import Any

import msgspec
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from replaybox.client import BadInputError, Client, ReplayboxError
from replaybox.display import facts
from replaybox.web import asking

Json = dict[str, Any]

_FILTERS, _PAGING = ("project", "ending", "since", "tag"), ("limit", "offset")
_USUAL, _MOST = 50, 500


class JsonApi:
    def __init__(self, client: Client) -> None:
        self._client = client

    def routes(self) -> list[Route]:
        answers: dict[str, tuple[Callable[[Request], Json], Sequence[str]]] = {
            "sessions": (self._sessions, (*_FILTERS, *_PAGING)),
            "sessions/{id}": (self._session, ()),
            "sessions/{id}/events": (self._events, _PAGING),
            "sessions/{id}/brief": (self._brief, ()),
            "sessions/{id}/diff/{other}": (self._diff, ()),
            "search": (self._search, ("q", "tool", *_FILTERS, *_PAGING)),
            "stats": (self._stats, _FILTERS),
            "recoveries": (self._recoveries, _PAGING),
            "recoveries/{id}": (self._recovery, ()),
            "recoveries/{id}/report": (self._report, ()),
        }
        routes = [Route(f"/api/{path}", partial(_answer, *how)) for path, how in answers.items()]
        unknown = {
            "reason": "PATH_NOT_FOUND",
            "message": f"No such path. Under api/ there are: {', '.join(answers)}.",
        }
        return [*routes, Route("/api/{rest:path}", lambda _: _json({"error": unknown}, 404))]

    def _sessions(self, request: Request) -> Json:
        def fetch(limit: int, offset: int) -> list[Json]:
            found = self._client.sessions(**asking.filters(request), limit=limit, offset=offset)
            return list(map(facts.plain, found))

        return _page(request, "sessions", fetch)

    def _session(self, request: Request) -> Json:
        return facts.plain(self._client.session(request.path_params["id"]))

    def _events(self, request: Request) -> Json:
        def fetch(limit: int, offset: int) -> list[Any]:
            return list(self._client.events(request.path_params["id"], start=offset, limit=limit))

        return _page(request, "events", fetch)

    def _brief(self, request: Request) -> Json:
        return {"brief": self._client.brief(request.path_params["id"])}

    def _diff(self, request: Request) -> Json:
        a, b = (self._client.session(request.path_params[name]) for name in ("id", "other"))
        return facts.difference(a, b)

    def _search(self, request: Request) -> Json:
        query, tool = asking.text(request, "q"), asking.text(request, "tool")
        fetch = partial(self._client.search, query, tool=tool, **asking.filters(request))
        return _page(request, "events", fetch)

    def _stats(self, request: Request) -> Json:
        return vars(self._client.session_stats(**asking.filters(request)))

    def _recoveries(self, request: Request) -> Json:
        def fetch(limit: int, offset: int) -> list[Any]:
            return list(islice(self._client.recoveries(), offset, offset + limit))

        return _page(request, "recoveries", fetch)

    def _recovery(self, request: Request) -> Json:
        return vars(self._client.get(request.path_params["id"]))

    def _report(self, request: Request) -> Json:
        return self._client.report(request.path_params["id"])


def _answer(answer: Callable[[Request], Json], known: Sequence[str], request: Request) -> Response:
    try:
        # A misspelt or repeated filter, if passed over, would give a plausible wrong answer.
        for name in request.query_params:
            if name not in known or len(request.query_params.getlist(name)) > 1:
                takes = f"{', '.join(known)}, each once" if known else "none"
                raise BadInputError(f"Wrong parameter {name[:40]!r}. This path takes {takes}.")
        return _json(answer(request))
    except ReplayboxError as error:
        told = {"reason": error.reason, "message": str(error)}
        return _json({"error": told}, asking.status_of(error))


def _json(fields: Json, status: int = 200) -> Response:
    """In ASCII, since a report's file names need not be UTF-8."""
    body = json.dumps({"version": 1} | fields, default=msgspec.to_builtins)
    return Response(body, status, media_type="application/json")


def _page(request: Request, name: str, fetch: Callable[..., Sequence[object]]) -> Json:
    limit, offset = asking.number(request, "limit", _USUAL), asking.number(request, "offset")
    if not 1 <= limit <= _MOST:
        raise BadInputError(f"Give a `limit` from 1 to {_MOST}, and follow `next_offset`.")
    return facts.page(name, fetch(limit=limit + 1, offset=offset), limit, offset)
