"""What an address asks for, and the status that answers an error."""

import re
from typing import Any

from starlette.requests import Request

from replaybox.client import BadInputError, ReplayboxError
from replaybox.core.times import read_age


def text(request: Request, name: str) -> str:
    return request.query_params.get(name, "").strip()


def number(request: Request, name: str, default: int = 0) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", given := text(request, name) or str(default)):
        raise BadInputError(f"`{name}` in the address is not a whole number of up to nine digits.")
    return int(given)


def filters(request: Request) -> dict[str, Any]:
    """As the client takes them."""
    wanted: dict[str, Any] = {name: text(request, name) for name in ("project", "ending", "tag")}
    try:
        return wanted | {"since": read_age(age) if (age := text(request, "since")) else None}
    except ValueError as error:
        raise BadInputError(f"Since: {error}") from None


def status_of(error: ReplayboxError) -> int:
    return 404 if "NOT_FOUND" in error.reason else 400 if isinstance(error, BadInputError) else 502
