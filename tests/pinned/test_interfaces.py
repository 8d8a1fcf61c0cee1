"""Scripts and programs written for the release keep working."""

import json

import pytest

from tests.pinned import interfaces
from tests.pinned.interfaces import describe_parameters, find_breaks

RELEASED = json.loads(interfaces.PINNED.read_text())


def test_the_released_commands_and_flags_remain():
    assert find_breaks(RELEASED["commands"], interfaces.describe_commands()) == []


def test_the_released_client_remains():
    assert find_breaks(RELEASED["client"], interfaces.describe_client()) == []


@pytest.mark.parametrize(
    ("changed", "breaks"),
    [
        (lambda a, b=1, *, c=None, d=2: 0, False),
        (lambda a=0, b=1, c=None: 0, False),
        (lambda a, b=1: 0, True),
        (lambda a, b=2, *, c=None: 0, True),
        (lambda a, *, b=1, c=None: 0, True),
        (lambda a, b=1, *, c: 0, True),
        (lambda a, b=1, *, c=None, d: 0, True),
        (lambda a, d=0, b=1, *, c=None: 0, True),
    ],
)
def test_only_additions_pass(changed, breaks):
    released = {"f": describe_parameters(lambda a, b=1, *, c=None: 0)}
    assert bool(find_breaks(released, {"f": describe_parameters(changed)})) == breaks
