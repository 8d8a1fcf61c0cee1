"""What a replay remembers of the programs that it could not run."""

from msgspec import Struct, field


class StandinsState(Struct, omit_defaults=True, forbid_unknown_fields=True):
    stubs: list[str] = field(default_factory=list)
    absent: list[str] = field(default_factory=list)  # programs that met a stand-in
    restores: dict[str, str] = field(default_factory=dict)  # command -> what it brings back
    assumed: dict[str, list[int]] = field(default_factory=dict)  # program -> events, if unknown
