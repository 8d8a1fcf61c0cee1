"""Which doubtful file comes first, and under which cause."""

from replaybox.replay.files.record import Aspect, Cause, Doubt, Verdict
from replaybox.replay.overview import Flagged, group_files, rank_files

FORMATTER = Doubt(9, Cause.STAND_IN, "", program="biome")


def flag(*doubts, word="doubtful", edited=True, disposable=False):
    return Flagged(Verdict(word, "", 0, doubts), edited, disposable)


FILES = {
    "z-missing": flag(Doubt(1, Cause.NOT_HELD, ""), word="missing", edited=False),
    "y-contradicted": flag(Doubt(2, Cause.CONTRADICTED, ""), FORMATTER, edited=False),
    "x-named": flag(FORMATTER, Doubt(3, Cause.STAND_IN, "", program="bun")),
    "w-twice": flag(FORMATTER, Doubt(4, Cause.SKIPPED, "")),
    "v-edited": flag(FORMATTER),
    "u-untouched": flag(FORMATTER, Doubt(4, Cause.SKIPPED, ""), edited=False),
    "t-mode": flag(Doubt(5, Cause.CONTRADICTED, "", Aspect.MODE)),
    "dist/a.js": flag(Doubt(6, Cause.NOT_HELD, ""), word="missing", disposable=True),
}


def test_the_likeliest_to_be_wrong_come_first():
    assert rank_files(dict(sorted(FILES.items()))) == list(FILES)


def test_each_file_is_under_its_surest_and_narrowest_doubt():
    assert [(one.cause, one.program, one.disposable, one.files) for one in group_files(FILES)] == [
        ("not_held", "", False, ["z-missing"]),
        ("contradicted", "", False, ["y-contradicted", "t-mode"]),
        ("stand_in", "bun", False, ["x-named"]),
        ("skipped", "", False, ["w-twice", "u-untouched"]),
        ("stand_in", "biome", False, ["v-edited"]),
        ("not_held", "", True, ["dist/a.js"]),
    ]
