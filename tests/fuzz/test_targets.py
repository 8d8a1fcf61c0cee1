import random

import pytest

from tests.fuzz.targets import TARGETS, with_odd_value


@pytest.mark.parametrize("name", TARGETS)
def test_odd_values_break_no_reader(name):
    target, seeds = TARGETS[name]
    rng, samples = random.Random(name), list(seeds())
    for _ in range(500):
        target(with_odd_value(with_odd_value(rng.choice(samples), rng), rng))
