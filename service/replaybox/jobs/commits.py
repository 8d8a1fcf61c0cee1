"""Plans and builds commits from a finished recovery."""

import re
from collections.abc import Callable, Collection
from contextlib import closing
from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo

from replaybox.core.errors import BadInputError
from replaybox.core.tree import subtree
from replaybox.git.repository import ObjectCache, Repository
from replaybox.history import chain, strategies
from replaybox.history.requests import Requests
from replaybox.jobs.execution_tree import Scratch, recovered
from replaybox.jobs.past import Past, timeline_of
from replaybox.jobs.service import Service


class Uncommitted:
    def __init__(
        self, service: Service, past: Past, baseline: str, excluded: Collection[str] = ()
    ) -> None:
        self._service, self._past, self._baseline = service, past, baseline
        self._tree, _ = recovered(service.store, past.recovery, 0, past.content)
        repository = Repository(self._tree, ObjectCache(past.content), ".git")
        if baseline and not (
            re.fullmatch("[0-9a-f]{40}", baseline) and repository.commit(baseline)
        ):
            raise BadInputError(
                f"The replay does not end with commit {baseline[:40]} in its repository. If a "
                "logged command removed it, give --before a time before that.",
                reason="BAD_BASELINE",
            )
        with closing(timeline_of(service, past.recovery, every_call=True)) as timeline:
            times, self._requests = [head.time for head in timeline.heads], Requests(timeline)
        self.work = chain.Work(
            past.versions,
            times,
            repository.files(baseline or None),
            lambda name: repository.blob(name) or b"",
            past.state.baseline.merged_at,
            excluded,
        )

    def plan(self, slicing: strategies.Slicing) -> list[chain.Slice]:
        return strategies.plan(self.work, self._requests, slicing)

    def build(
        self, slicing: strategies.Slicing, style: chain.Style, wanted: Callable[[], bool]
    ) -> tuple[str, bytes]:
        """The last commit, and a pack of the chain."""
        if not (slices := self.plan(slicing)):
            return "", b""
        service, objects = self._service, subtree(self._tree, ".git/objects")
        with (
            closing(Scratch(service.settings.home)) as content,
            service.runner.slot(self._past.recovery.job.owner, wanted),
        ):
            content.under = self._past.content
            image = service.docker.image(lambda _: None, "")
            with closing(service.docker.open(chain.LAYOUT, content, image=image)) as box:
                return chain.build(box, content, objects, self._baseline, self.work, slices, style)


def style_of(author: str, zone: str, *, autocrlf: bool, ignore_modes: bool) -> chain.Style:
    if not (match := re.fullmatch(r"([^<>\n\0]+) <([^<>\n\0]*)>", author)):
        raise BadInputError("The author is not of the form 'Name <email>'.")
    return chain.Style(match[1], match[2], _zone(zone), autocrlf, ignore_modes)


def _zone(name: str) -> tzinfo:
    try:
        if name[:1] in ("+", "-"):
            return datetime.strptime(name, "%z").tzinfo or UTC
        return ZoneInfo(name) if name else UTC
    except (LookupError, ValueError, OSError):
        raise BadInputError(
            f"The zone {name[:60]!r} is unknown. Give an IANA name, or an offset such as +0200."
        ) from None
