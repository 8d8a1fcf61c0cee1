"""The four rules of `replay.files.record`, as properties. No container is needed."""

from functools import reduce

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st

from replaybox.core.tree import Entry
from replaybox.replay.files import lines
from replaybox.replay.files import record as rules
from replaybox.replay.files.ledger import FilesState, Ledger
from replaybox.replay.files.record import Aspect, Cause, Doubt, FileRecord, update

quick = settings(derandomize=True, max_examples=150, deadline=None, database=None)
events = st.integers(0, 9)
aspects = st.integers(0, 15).map(Aspect)
firm = st.sampled_from([cause for cause in Cause if cause not in (Cause.APPENDED, Cause.FORESEEN)])
# Messages hold the words that an engine which read them would trip over.
messages = st.sampled_from(["", "executable", "CRLF", "how a file ends", "with no call"])
doubts = st.builds(
    Doubt, events, firm, messages, aspects.filter(bool), st.sampled_from(["", "fmt"]), st.booleans()
)
adding = st.one_of(st.builds(rules.MayHaveChanged, doubts), st.builds(rules.Contradicted, doubts))
changes = st.builds(
    rules.Changed, st.builds(FileRecord, events, messages, st.just("tool")), aspects
)
evidence = st.builds(rules.Confirmed, aspects, st.just(()), st.sampled_from(["", "backup"]), events)
guesses = st.one_of(
    adding,
    st.builds(rules.NotHeld, doubts),
    st.sampled_from([rules.Staged(), rules.Unverified(), rules.Seen("main", True)]),
    st.just(rules.Glimpsed(lines.KnownLines({1: "a"}))),
)
facts = st.one_of(guesses, changes, evidence)
START = FileRecord(0, "written", "tool")
records = st.lists(facts, max_size=8).map(lambda told: reduce(update, told, START))


def in_doubt(record):
    return reduce(Aspect.__or__, (doubt.about for doubt in record.doubts), Aspect(0))


def word(record, held=True, predates_logs=False, end=99):
    return rules.verdict(record, held=held, predates_logs=predates_logs, end=end).word


@quick
@given(records, adding)
def test_a_step_that_was_not_reproduced_adds_a_doubt(record, fact):
    after = update(record, fact)
    assert in_doubt(after) == in_doubt(record) | fact.doubt.about
    assert (word(after), word(after, held=False)) == ("doubtful", "missing")


@quick
@given(records, evidence)
def test_evidence_clears_only_what_it_shows(record, fact):
    assert in_doubt(update(record, fact)) == in_doubt(record) & ~fact.shows


@quick
@given(records, changes)
def test_a_change_clears_only_what_it_sets(record, fact):
    after = update(record, fact)
    assert in_doubt(after) == in_doubt(record) & ~fact.sets
    assert word(after) != "verified"


@quick
@given(records, doubts)
def test_evidence_that_comes_too_early_leaves_the_doubt(record, doubt):
    record = update(record, rules.MayHaveChanged(doubt))
    after = update(record, rules.Confirmed(rules.EVERYTHING, record.doubts[-1:], "a commit"))
    assert after.doubts == record.doubts[-1:]
    assert word(after) == "doubtful"


@quick
@given(records)
def test_a_doubt_about_content_passes_to_what_is_made_from_the_file(record):
    derived = rules.derive(record.doubts, 10, "made from it")
    assert bool(derived) == bool(in_doubt(record) & rules.BYTES)
    assert all(Aspect.TEXT in doubt.about and Aspect.MODE not in doubt.about for doubt in derived)


@quick
@given(doubts, changes)
def test_a_doubt_follows_the_bytes_after_the_file_has_moved_on(doubt, change):
    first, second = (Entry("file", 0o644, 0, 1, digest) for digest in "ab")
    tree = {"/f": first}
    ledger = Ledger(FilesState(), tree.get)
    ledger.doubt("/f", doubt)
    tree["/f"] = second
    ledger.tell("/f", change)
    ledger.tell("/f", rules.Confirmed(rules.EVERYTHING))
    assert ledger.doubts_on_content(first) == (doubt,)
    assert not ledger.doubts_on_content(second)


@quick
@given(records, guesses)
def test_a_guess_never_clears_or_hides_a_doubt(record, fact):
    after = update(record, fact)
    for doubt in record.doubts:
        same = [d for d in after.doubts if (d.cause, d.about) == (doubt.cause, doubt.about)]
        assert max(d.event for d in same) >= doubt.event
        assert not doubt.staged or any(d.staged for d in same)
    assert word(after) != "verified" or word(record) == "verified"


@quick
@given(st.lists(facts, max_size=8))
def test_no_message_changes_a_verdict(told):
    def blank(fact):
        if not hasattr(fact, "doubt"):
            return fact
        return msgspec.structs.replace(fact, doubt=msgspec.structs.replace(fact.doubt, message=""))

    assert word(reduce(update, told, START)) == word(reduce(update, map(blank, told), START))


def test_a_record_does_not_grow_with_each_run_of_a_formatter():
    runs = (rules.MayHaveChanged(Doubt(n, Cause.STAND_IN, "", program="fmt")) for n in range(500))
    assert [doubt.event for doubt in reduce(update, runs, START).doubts] == [499]


def test_two_doubts_depend_on_the_rest_of_the_replay():
    appended = update(START, rules.MayHaveChanged(Doubt(1, Cause.APPENDED, "")))
    assert (word(appended), word(appended, predates_logs=True)) == ("replayed", "doubtful")
    foreseen = update(START, rules.MayHaveChanged(Doubt(7, Cause.FORESEEN, "")))
    assert (word(foreseen, end=8), word(foreseen, end=7)) == ("replayed", "doubtful")
