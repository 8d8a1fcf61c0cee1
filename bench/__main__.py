"""python -m bench [NAME...]: print the figures for docs/performance.md."""

import importlib
import os
import sys
import tempfile
from pathlib import Path

NAMES = (
    "logs",
    "commands",
    "projects",
    "undo",
    "recorded",
    "sandbox",
    "archive",
    "recorder",
    "hooks",
    "cluster",
)


def main() -> None:
    print("| Work | Beside | replaybox | The other | Ratio | Target | |")
    print("|---|---|---|---|---|---|---|")
    for name in sys.argv[1:] or NAMES:
        with tempfile.TemporaryDirectory(prefix="replaybox-bench-") as scratch:
            os.environ |= {"HOME": scratch, "REPLAYBOX_HOME": f"{scratch}/store"}
            for row in importlib.import_module(f"bench.{name}").run(Path(scratch)):
                print(row, flush=True)


if __name__ == "__main__":
    main()
