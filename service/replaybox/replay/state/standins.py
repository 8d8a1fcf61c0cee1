"""What a replay remembers of the programs that it could not run."""

from msgspec import Struct, field


class Mark(Struct, frozen=True, array_like=True, gc=False):
    """What a formatter's run showed of one file, which holds until the file changes."""

    content: str  # tells the replay's versions of it apart
    ended: float  # of its last change
    sure: bool  # the replay's content was in no doubt
    tidy: bool  # the formatter has nothing to change in it


class Formatted(Struct, omit_defaults=True, forbid_unknown_fields=True):
    settings: str  # a digest of those that the marks were made under
    marks: dict[str, Mark] = field(default_factory=dict)
    swept: int = -1  # the last event that renewed every mark
    events: dict[str, int] = field(default_factory=dict)  # of the marks made since

    def marked_at(self, path: str) -> int:
        return self.events.get(path, self.swept)


class ToolUse(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """A program that can be fetched, and that the logs call for."""

    versions: dict[str, str] = field(default_factory=dict)  # that ran -> that was wanted, if known
    problem: str = ""  # why it last could not be fetched or run
    awaited: dict[str, int] = field(default_factory=dict)  # file -> the last event it did not run


class StandinsState(Struct, omit_defaults=True, forbid_unknown_fields=True):
    stubs: list[str] = field(default_factory=list)
    absent: list[str] = field(default_factory=list)  # programs that met a stand-in
    restores: dict[str, int] = field(default_factory=dict)  # command -> the event that it redoes
    scaffolds: dict[str, int] = field(default_factory=dict)  # likewise, for an empty folder
    assumed: dict[str, list[int]] = field(default_factory=dict)  # program -> events, if unknown
    formatted: dict[str, Formatted] = field(default_factory=dict)  # by formatter and style
    # By lockfile: a digest of it and the manifests when it was last resolved, and if that worked.
    resolved: dict[str, tuple[str, bool]] = field(default_factory=dict)
    tools: dict[str, ToolUse] = field(default_factory=dict)
