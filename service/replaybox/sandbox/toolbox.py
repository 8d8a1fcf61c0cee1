"""One job's `Toolbox`: checks each wish, chooses a release, and has the fetcher install it."""

import re
import time
from collections.abc import Sequence

import msgspec

from replaybox.core.patterns import regex
from replaybox.core.programs import PACKAGE_OF, Package, choose, numbers
from replaybox.core.tools import Fetched, Unavailable, Wanted
from replaybox.sandbox.fetcher import Fetcher, FetchError

_DAY = 86400
_ENTRY = regex(r"[a-z0-9][a-z0-9_-]{0,99}(@[0-9][\w.+]{0,63})?", re.ASCII)
_MAX_ENTRIES = 5000


class _Listing(msgspec.Struct):
    listed: float
    times: dict[str, float]  # by version


class FetchingToolbox:
    def __init__(self, fetcher: Fetcher) -> None:
        self.fetcher = fetcher
        self._answers: dict[Wanted, Fetched | Unavailable] = {}
        self._listings: dict[Package, _Listing] = {}
        self._refreshed: dict[Package, str] = {}  # with the reason, if that failed
        self._installed: dict[tuple[Package, str], Fetched | Unavailable] = {}

    def program(self, wanted: Wanted) -> Fetched | Unavailable:
        if wanted not in self._answers:
            self._answers[wanted] = self._answer(wanted)
        return self._answers[wanted]

    def index(self, source: str, entries: Sequence[str], before: float) -> Unavailable | None:
        if len(entries) > _MAX_ENTRIES or not all(map(_ENTRY.fullmatch, entries)):
            return Unavailable("only plain names and versions of packages can be looked up")
        try:
            self.fetcher.ask("index", source=source, entries=list(entries), before=before)
        except FetchError as error:
            return Unavailable(str(error))
        return None

    def _answer(self, wanted: Wanted) -> Fetched | Unavailable:
        if (package := PACKAGE_OF.get(wanted.name)) is None:
            return Unavailable("it is not among the programs that can be fetched")
        if wanted.version and not numbers(wanted.version):
            return Unavailable("only a plain version, such as 1.2.3, can be fetched")
        times = self._times(package, wanted)
        while version := choose(times, wanted.version, wanted.before):
            if known := self._installed.get((package, version)) or self._install(package, version):
                self._installed[package, version] = known
                return known
            del times[version]
        why = self._refreshed.get(package)
        return Unavailable(why or f"{package.source} has no release of {package.name} that fits")

    def _times(self, package: Package, wanted: Wanted) -> dict[str, float]:
        """A kept list serves, with no network, unless the wish may be for a later release."""
        if package not in self._listings:
            self._list(package, refresh=False)
        listing = self._listings[package]
        needed = time.time() - _DAY if wanted.before is None else wanted.before
        line = numbers(wanted.version)
        passed = line and any(numbers(release)[: len(line)] > line for release in listing.times)
        current = passed or wanted.version in listing.times or needed <= listing.listed
        if not current and package not in self._refreshed:
            self._list(package, refresh=True)
        return self._listings[package].times

    def _list(self, package: Package, *, refresh: bool) -> None:
        started = time.time()
        try:
            found = self.fetcher.ask(
                "releases", source=package.source, name=package.name, refresh=refresh
            )
        except FetchError as error:
            self._listings.setdefault(package, _Listing(0, {}))
            self._refreshed[package] = str(error)
            return
        self._listings[package] = listing = msgspec.convert(found, _Listing)
        if refresh or listing.listed >= started:
            self._refreshed[package] = ""

    def _install(self, package: Package, version: str) -> Fetched | Unavailable | None:
        """None if another version is worth a try."""
        try:
            folder = self.fetcher.ask("install", version=version, **package._asdict())
        except FetchError as error:
            return None if error.unfit else Unavailable(str(error))
        return Fetched(version, folder)
