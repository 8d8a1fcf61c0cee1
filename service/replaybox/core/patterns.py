"""Regular expressions that are compiled when first used. A run needs few of the hundreds."""

import re
from typing import AnyStr, cast


class _Deferred:
    def __init__(self, pattern: str | bytes, flags: int) -> None:
        self.pattern, self._flags = pattern, flags

    def __getattr__(self, name: str) -> object:
        if name.startswith("_"):
            raise AttributeError(name)
        value = getattr(re.compile(self.pattern, self._flags), name)
        setattr(self, name, value)  # so the next use goes straight to the compiled one
        return value


def regex(pattern: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    """As `re.compile`, for a constant. Call its methods: `re`'s own functions do not take it."""
    return cast(re.Pattern[AnyStr], _Deferred(pattern, flags))
