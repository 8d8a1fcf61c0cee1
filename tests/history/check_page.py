"""The page in headless Chromium, opened from a file. Run by `make test-browser`."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from replaybox.client import Client
from tests.logbuilder import Log

ROOT = "/home/dev/app"
DISASTER = Path(__file__).parents[1] / "corpus/recorded/disaster-reset/claude"
MARKUP = "</script><!--<b>bold</b><img src=x.png><script>document.title=1</script>&amp; $style"


def publish(folder, claude_dir, root, **options):
    with Client() as client:
        job = client.wait(client.start(source_roots=[root], claude_dir=claude_dir, **options).id)
        client.save_page(job.id, folder / "page.html")
        return (folder / "page.html").as_uri(), client.report(job.id)


def publish_log(folder, log, **options):
    log.save(folder / "claude")
    return publish(folder, folder / "claude", ROOT, **options)[0]


@pytest.fixture(scope="module")
def disaster(tmp_path_factory):
    return publish(tmp_path_factory.mktemp("page"), DISASTER, "/Users/dev/dev/quiz-app")


def at_step(page, number):
    expect(page.locator("#detail h2")).to_contain_text(f"Step {number} ·")


def test_verdicts_commits_and_the_loss_are_told_in_words(page, disaster):
    url, report = disaster
    loss = report["loss"]["event"]
    page.goto(f"{url}?step={loss}")
    expect(page.locator("#detail")).to_contain_text(f"recover with --keep {loss}")
    expect(page.locator("#detail .remove").first).to_be_visible()
    expect(page.locator(f"#steps-{loss - 1}")).not_to_contain_text("left out")
    for path, file in report["files"].items():
        row = page.locator(f'#files .row:has([title="{path}"])')
        expect(row).to_contain_text(file["verdict"])
    for commit in report["commits"]:
        page.locator(f'#marks [href="?step={commit["event"]}"]').click()
        expect(page.locator("#detail .note").first).to_contain_text(commit["subject"])
    page.click("#overview")
    point = page.locator("details", has_text=report["loss"]["reason"]).first
    point.locator("summary").click()
    expect(point.get_by_text(f"File: {report['loss']['files'][0]}")).to_be_visible()


def test_the_keyboard_reaches_steps_and_files(page, disaster):
    url, report = disaster
    page.goto(f"{url}?step=0")
    for key, number in [("ArrowRight", 1), ("ArrowLeft", 0), ("]", report["commits"][0]["event"])]:
        page.keyboard.press(key)
        at_step(page, number)
    page.wait_for_url(f"{url}?step={number}")
    page.reload()
    at_step(page, number)

    for _ in range(4):
        page.keyboard.press("Tab")
    page.keyboard.type("maths")
    for key in ("Enter", "End"):
        page.keyboard.press(key)
    expect(page.locator("#files")).to_have_css("outline-style", "solid")
    expect(page.locator("#detail h2")).to_have_text("data/maths.json")
    page.keyboard.press("[")
    page.keyboard.press("o")
    expect(page.locator("#only")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.locator("#only")).to_be_hidden()


def test_light_and_dark_and_a_step_that_does_not_exist(page, disaster):
    page.goto(f"{disaster[0]}?step=9999")
    expect(page.locator("#detail")).to_contain_text("There is no step 9999")
    panel = page.locator("#detail")
    expect(panel).to_have_css("background-color", "rgb(255, 255, 255)")
    page.emulate_media(color_scheme="dark")
    expect(panel).to_have_css("background-color", "rgb(23, 27, 35)")
    page.click("#theme")
    expect(panel).to_have_css("background-color", "rgb(255, 255, 255)")


def test_markup_stays_text(page, tmp_path):
    log, name = Log(ROOT), "<img src=x.png>.txt"
    log.prompt(MARKUP + "\u202e")
    log.write(name, MARKUP + "\n")
    log.bash(f"echo '{MARKUP}'", MARKUP)
    url = publish_log(tmp_path, log)
    for number, texts in enumerate([["‹202e›"], [name, f"+{MARKUP}"], [f"'{MARKUP}'", "Output"]]):
        page.goto(f"{url}?step={number}")
        for text in (MARKUP, *texts):
            expect(page.locator("#detail")).to_contain_text(text)
        assert page.locator("b, img").count() == 0
        assert page.locator("script").count() == 2
    expect(page.locator("#files")).to_contain_text(name)
    assert page.title() == f"{ROOT} · replaybox"


def test_a_halt_and_a_missing_file(page, tmp_path):
    log = Log(ROOT)
    log.write("a.txt", "one\n")
    log.read("old.txt", "a middle line", start=5, total=20)
    log.bash("touch b.txt; exit 3")
    log.write("c.txt", "three\n")
    page.goto(publish_log(tmp_path, log, stop_on_halt=True))
    expect(page.locator("#status")).to_contain_text("Partly recovered")
    page.locator("#files .row", has_text="missing").click()
    expect(page.locator("#detail pre")).to_have_text("a middle line")
    page.locator("#marks a", has_text="▲").click()
    expect(page.locator("#detail")).to_contain_text("The replay stopped here")
    expect(page.locator("#steps-3")).to_contain_text("left out")


def test_it_opens_on_the_causes_also_for_a_report_with_no_overview(page, tmp_path):
    log = Log(ROOT).write("a.txt", "one\n").read("a.txt", "two").bash("m4 a.txt > out.txt")
    url = publish_log(tmp_path, log.read("old.txt", "a middle line", start=5, total=20))
    page.goto(url)
    expect(page.locator("summary")).to_contain_text(
        ["1 missing never whole in the logs", "1 missing m4 could not run", "worked round (1)"]
    )
    expect(page.locator("#detail").get_by_text("old.txt:")).to_be_visible()
    expect(page.locator("#detail .note")).to_be_hidden()

    saved = tmp_path / "page.html"
    saved.write_text(saved.read_text().replace('"overview":', '"unknown":'))
    page.reload()
    expect(page.locator("details").first).to_contain_text("2 missing")
    expect(page.locator("#detail").get_by_text("old.txt:")).to_be_visible()


def test_ten_thousand_steps_draw_only_the_rows_in_view(page, tmp_path):
    log = Log(ROOT)
    log.write("long.txt", "a line\n" * 5000)
    for number in range(1, 10_000):
        before = f"version {number - 100}\n" if number > 100 else None
        log.write(f"src/{number % 100}.txt", f"version {number}\n", before)
    page.goto(publish_log(tmp_path, log) + "?step=7777")
    expect(page.locator("#detail .add")).to_have_text("+version 7777")
    expect(page.locator("#steps-7777")).to_be_in_viewport()
    assert page.locator(".row").count() < 100
    page.locator("#steps").press("End")
    at_step(page, 9999)
    page.keyboard.press("Home")
    expect(page.locator("#detail")).to_contain_text("Clipped: ")
