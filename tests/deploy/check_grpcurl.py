"""The manual's recovery with grpcurl alone. `make test-grpcurl` runs this."""

import json
import os
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

from replaybox.git.repository import object_id
from tests.api.served import served

CHECKOUT = Path(__file__).parents[2]
CASE = CHECKOUT / "tests/corpus/recorded/git-history"


def test_the_example_recovers_a_project(tmp_path, home):
    manual = (CHECKOUT / "docs/api.md").read_text()
    script = re.search(r"### A whole recovery\n.*?```sh\n(.*?)```", manual, re.S)[1]
    shutil.copytree(CASE / "claude", home / ".claude")
    log = next((home / ".claude/projects").glob("*/*.jsonl"))
    with log.open("a") as file:  # more than one message may hold
        file.write(json.dumps({"type": "summary", "summary": "x" * 5_000_000}) + "\n")
    with served(tmp_path, tls=True) as server:
        env = {
            "REPLAYBOX_TOKEN": server.token("example"),
            "REPLAYBOX_CA_CERT": str(tmp_path / "cert.pem"),
        }
        subprocess.run(
            ["bash", "-eo", "pipefail", "-c", script.replace("localhost:7411", server.address)],
            cwd=tmp_path,
            env=os.environ | env,
            check=True,
            timeout=900,
        )
    truth = json.loads((CASE / "truth.json").read_text())["files"]
    with tarfile.open(tmp_path / "tree.tar.gz") as tar:
        found = {name: object_id(b"blob", tar.extractfile(name).read()) for name in truth}
    assert found == {name: file["blob"] for name, file in truth.items()}
    assert json.loads((tmp_path / "report.json").read_text())["status"] == "complete"
    assert not (tmp_path / "tree.tar.gz").stat().st_mode & 0o077
