"""A stored job reads its logs again, so the numbers of their events are stored data too."""

import json

import pytest

from tests.pinned import numbering

RELEASED = json.loads(numbering.PINNED.read_text())


@pytest.mark.parametrize("case", RELEASED)
def test_events_keep_their_numbers_and_batches(case):
    assert numbering.describe_case(case) == RELEASED[case]
