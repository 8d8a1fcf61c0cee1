"""Answers requests, one line of JSON each way, until the host hangs up."""

import json
import os
import queue
import sys
import threading
from collections.abc import Callable
from typing import Any

from fetcher import indexes, programs, web
from fetcher.cache import FetchError, UnfitError

# Each takes a function that tells the user a line, and then the request's own fields.
HANDLERS: dict[str, Callable[..., Any]] = {
    "releases": programs.releases,
    "install": programs.install,
    "index": indexes.fetch,
    "sizes": programs.sizes,
}


def _listen(lines: "queue.Queue[str]") -> None:
    for line in sys.stdin:
        lines.put(line)
    os._exit(0)  # also in the middle of a download; the container ends with this process


def main() -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # what a library prints is no answer

    def send(**fields: object) -> None:
        print(json.dumps(fields), file=answers, flush=True)

    os.umask(0o022)
    os.environ["HOME"] = "/tmp"
    lines: queue.Queue[str] = queue.Queue()
    threading.Thread(target=_listen, args=(lines,), daemon=True).start()
    web.configure(**json.loads(lines.get()))
    while True:
        request = json.loads(lines.get())
        try:
            send(answer=HANDLERS[request.pop("do")](lambda line: send(say=line), **request))
        except FetchError as error:
            send(error=str(error), unfit=isinstance(error, UnfitError))
        except Exception as error:  # rattler has a kind for each of its many steps
            send(error=f"{type(error).__name__}: {error}")
