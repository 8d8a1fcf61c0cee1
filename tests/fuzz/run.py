"""Coverage-guided fuzzing: python -m tests.fuzz.run logs|frames [LIBFUZZER FLAGS]

The corpus, and any input that fails, are kept in .fuzz/.
"""

import random
import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["replaybox"]):
    from tests.fuzz.targets import TARGETS, with_odd_value


def mutate(data, max_size, seed):
    if seed % 2:
        return atheris.Mutate(data, max_size)
    return with_odd_value(data, random.Random(seed))[:max_size]


def main(name, *flags):
    target, seeds = TARGETS[name]
    corpus = Path(".fuzz", name)
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds()):
        (corpus / f"seed-{number}").write_bytes(seed)
    fixed = [f"-artifact_prefix={corpus}-", "-max_len=20000", "-timeout=10"]
    atheris.Setup([sys.argv[0], str(corpus), *fixed, *flags], target, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
