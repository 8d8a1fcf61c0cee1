"""The dashboard in headless Chromium. Run by `make test-browser`."""

import http.client
import signal
import subprocess
from contextlib import closing
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.archive.samples import ROOT, SECRET, SHOWN, finished, limited
from tests.conftest import PROGRAMS
from tests.logbuilder import Log

expect.set_options(timeout=30_000)


@pytest.fixture
def url(archive):
    archive(finished(), limited())
    with subprocess.Popen([PROGRAMS / "replaybox", "ui"], stdout=subprocess.PIPE, text=True) as ui:
        yield ui.stdout.readline().strip()
        ui.send_signal(signal.SIGINT)
    assert ui.returncode == 0


def get(url, path, host=None):
    parts = urlsplit(url)
    with closing(http.client.HTTPConnection(parts.netloc, timeout=60)) as connection:
        connection.request("GET", path, headers={"Host": host or parts.netloc})
        reply = connection.getresponse()
        return reply.status, reply.read().decode()


def test_only_the_printed_address_is_served(url):
    base = urlsplit(url).path
    assert (urlsplit(url).hostname, get(url, base)[0]) == ("127.0.0.1", 200)
    assert get(url, base, host="rebound.example")[0] == 400
    for path in ("/", "/recoveries", base[:-2] + "/", base[:-1] + "x/", "/%C3%A9/"):
        status, text = get(url, path)
        assert (status, base[1:-1] in text) == (403, False), path
    for path, status in {"sessions/cccc": 404, "?since=soon": 400, "?offset=-1": 400}.items():
        assert get(url, base + path)[0] == status


def test_sessions_have_badges_a_plot_a_brief_and_exports(url, page, client, tmp_path):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto(url)
    expect(page.locator("tbody .badge")).to_have_text(["rate limit", "finished"])
    assert page.locator("#activity .busy title").all_text_contents()[-1].endswith(": 2")
    page.get_by_label("Ending").select_option("finished")
    page.get_by_role("button", name="Search").click()
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_role("link", name="Add a login page").click()
    expect(page.locator(".event")).to_have_count(8)
    assert SECRET not in page.content()
    page.get_by_role("button", name="Copy brief").click()
    expect(page.get_by_role("status")).to_have_text("Copied.")
    assert page.evaluate("navigator.clipboard.readText()") == client.brief("aaaa")
    with page.expect_download() as download:
        page.get_by_role("link", name="HTML").click()
    download.value.save_as(tmp_path / "export.html")
    page.goto((tmp_path / "export.html").as_uri())
    expect(page.locator(".event")).to_have_count(8)


def test_a_search_leads_to_its_event_and_markup_stays_text(url, page, archive):
    log = Log(ROOT).prompt("Long")
    for number in range(300):
        log.reply(f"step {number}." + " word" * 1000 * (number == 250) + " tail")
    archive(log)
    page.goto(url)
    expect(page.locator("tbody a").first).to_have_text(SHOWN)
    page.get_by_role("searchbox").fill('<script> "><b>')
    page.keyboard.press("Enter")
    expect(page.locator(".hit mark, .hit")).to_have_count(0)
    page.get_by_role("searchbox").fill("<script>")
    page.keyboard.press("Enter")
    expect(page.locator(".hit mark")).to_have_text(["<script>"] * 3)
    page.locator(".hit a").first.click()
    expect(page.locator(".event:target pre")).to_have_text(SHOWN)
    assert page.locator("main script, main pre b, main i").count() == 0

    page.goto(url + '?q="step 250."')
    page.locator(".hit a").click()
    page.locator(".event:target").get_by_role("link", name="Show all").click()
    expect(page.locator("pre")).to_contain_text("word tail")


def test_a_recovery_shows_its_progress_and_then_its_report(url, page, client, tmp_path):
    page.goto(url + "recoveries")
    expect(page.locator("#live")).to_contain_text("No recoveries yet")
    log = Log(ROOT).write("a.txt", "1").bash("timeout 4 tail -f /dev/null; echo > b", seconds=4)
    log.save(tmp_path)
    client.start(source_roots=[ROOT], claude_dir=tmp_path, archived=False)
    expect(page.locator("#live .news")).to_contain_text("replaying")
    expect(page.locator("#live progress")).to_have_attribute("max", "2")
    page.get_by_role("link", name="Report").click()
    expect(page.locator("#files")).to_contain_text("a.txt")
