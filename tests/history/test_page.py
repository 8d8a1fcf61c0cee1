"""`replaybox report`. What the page does in a browser is in check_page.py."""

import json
import re
import stat

import pytest

from replaybox.client import BadInputError, Client
from tests.logbuilder import Log

ROOT = "/home/dev/app"


@pytest.fixture
def job(tmp_path):
    log = Log(ROOT)
    log.prompt("</script><!-- go")
    log.write("a.txt", "one\n")
    log.write("long.txt", "a line\n" * 30_000)
    log.save(tmp_path / "claude")
    with Client() as client:
        started = client.start(source_roots=[ROOT], claude_dir=tmp_path / "claude")
        return client.wait(started.id).id


def test_summary_json_and_page_agree(cli, job, tmp_path):
    assert "2 replayed" in cli("report", job[:6]).stdout
    report = json.loads(cli("report", job, "--json", "--html", "new/page.html").stdout)
    page = tmp_path / "new/page.html"
    assert stat.S_IMODE(page.stat().st_mode) == 0o600
    assert list(page.parent.iterdir()) == [page]

    data = json.loads(re.search(r'application/json">(.*?)</script', page.read_text())[1])
    prompt, short, long = data["steps"]
    assert data["report"] == report
    assert prompt["title"] == "</script><!-- go"
    assert short["diffs"][0]["text"] == "@@ -0,0 +1,1 @@\n+one\n"
    whole = len("@@ -0,0 +1,30000 @@\n" + "+a line\n" * 30_000)
    assert long["diffs"][0]["clipped"] == whole - len(long["diffs"][0]["text"]) > 0


def test_only_a_page_is_replaced(job, tmp_path):
    page, mine = tmp_path / "page.html", tmp_path / "index.html"
    mine.write_text("<!doctype html><p>mine")
    with Client() as client:
        client.save_page(job, page)
        saved = page.read_bytes()
        page.chmod(0o644)
        client.save_page(job, page)
        assert stat.S_IMODE(page.stat().st_mode) == 0o600
        for taken in (mine, tmp_path):
            with pytest.raises(BadInputError, match="not a replaybox page"):
                client.save_page(job, taken)
        with pytest.raises(BadInputError, match="nothing"):
            client.save_page("nothing", page)
    assert page.read_bytes() == saved
    assert mine.read_text() == "<!doctype html><p>mine"


def test_a_dry_run_has_a_summary_and_no_page(cli, job, tmp_path):
    with Client() as client:
        dry = client.start(source_roots=[ROOT], claude_dir=tmp_path / "claude", dry_run=True)
        client.wait(dry.id)
        with pytest.raises(BadInputError, match="dry run"):
            client.save_page(dry.id, tmp_path / "page.html")
    assert not (tmp_path / "page.html").exists()
    assert "Dry run of 3 events" in cli("report", dry.id).stdout
