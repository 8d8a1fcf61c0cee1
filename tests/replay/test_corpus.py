import subprocess
import sys
from pathlib import Path

import pytest

CORPUS = Path(__file__).parents[1] / "corpus"
CASES = sorted(truth.parent for truth in CORPUS.glob("*/*/truth.json"))


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.parent.name}/{case.name}")
def test_the_case_is_perfect(case):
    command = Path(sys.executable).with_name("replaybox")
    score = [sys.executable, CORPUS / "score.py", "--verbose", "--command", command, case]
    done = subprocess.run(score, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
