"""Score the rules against the model on a corpus. Needs ANTHROPIC_API_KEY, and spends tokens.

python -m tests.model.compare tests/corpus/recorded
"""

import argparse
import sys
import tempfile
from pathlib import Path

from msgspec.structs import replace

from replaybox.api.server import embedded
from replaybox.jobs.advice import obstacle
from replaybox.settings import load_settings
from tests.corpus import score


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", nargs="+", type=Path)
    cases = score.find_cases(parser.parse_args().folders)
    if problem := obstacle(None) or ("" if cases else "no truth.json under those folders"):
        parser.error(problem)
    command = [str(Path(sys.executable).with_name("replaybox"))]
    grades = {"rules": [], "model": []}
    # The scorer hides the environment from the command, so the key stays with this server.
    with (
        tempfile.TemporaryDirectory() as home,
        embedded(replace(load_settings(), home=Path(home))) as address,
    ):
        for case in cases:
            for name, flags in (("rules", []), ("model", ["--enable-llm-classifier"])):
                grade = score.recover(case, command, False, ["--server", address, *flags])
                grades[name].append(grade)
                print(f"{name} {grade.case}: {score.summary([grade])} {grade.error}", flush=True)
    for name, found in grades.items():
        print(f"{name}: {score.summary(found)}")


if __name__ == "__main__":
    main()
