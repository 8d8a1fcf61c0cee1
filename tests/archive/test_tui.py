import asyncio

from replaybox.tui import Browser
from tests.archive.samples import finished, limited


def screen(app):
    return "\n".join(strip.text for strip in app.screen._compositor.render_strips())


def drive(app, steps):
    async def run():
        async with app.run_test(size=(200, 40), notifications=True) as pilot:

            async def after(*keys, shows):
                await pilot.press(*keys)
                for _ in range(600):
                    if all(text in screen(app) for text in shows):
                        break
                    await pilot.pause(0.05)
                assert [text for text in shows if text not in screen(app)] == [], screen(app)
                assert "\x1b" not in screen(app)

            await steps(after)

    asyncio.run(run())


def test_sessions_their_feed_and_the_details(archive):
    log = finished()
    app = Browser(archive(log, limited()), None)

    async def steps(after):
        await after(
            shows=["Sessions: 2", "Ending: rate limit", r"[bold red]y[/nope] ``` {{ 7*7 }} \x1b[2J"]
        )
        await after(
            "down", shows=["Events: 8", "Tool calls: 3, 1 failed", "Bash (failed) pytest -q"]
        )
        await after("enter", "home", "down", shows=["Write, 2026", "content: KEY = '__SECRET_1__'"])
        archive(log.wait(30 * 86_400).prompt("A month later"))
        await after(shows=["Events: 9", "prompt A month later", "Write, 2026"])
        await after("end", shows=["prompt, 2026"])
        archive(log.reply("Followed"))
        await after(shows=["Events: 10", "reply, 2026"])
        await after("slash", *"nope", "enter", shows=["Matches: 3", "in bbbb2222"])
        await after("b", shows=["Objective:"])
        assert "Session: bbbb2222" in app.clipboard
        await after("escape", shows=["Events: 10", "Session: aaaa1111"])

    drive(app, steps)


def test_an_empty_archive_is_filled_by_a_key_and_errors_are_shown(client, claude):
    async def steps(after):
        await after("enter", "b", "escape", shows=["The archive is empty"])
        claude.rmdir()
        await after("s", shows=["is not a folder"])
        finished().save(claude)
        await after(shows=["Sessions: 1, syncing", "Add a login page"])

    drive(Browser(client, None), steps)


def test_pause_export_and_help(archive, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log = finished().reply("Again", model="claude-opus-4-1-20250805")
    client = archive(log)
    client.update_session("latest", name="[b]Login")
    app = Browser(client, None)

    async def steps(after):
        await after(shows=["Events: 9", " opus-4-1 ", "Name: [b]Login"])
        await after("p", shows=["Sessions: 1, paused"])
        limited().save(tmp_path / "more")
        log.reply("Unseen").save(tmp_path / "more")
        client.sync(claude_dir=tmp_path / "more")
        app._show_sessions(client.sessions(), "")  # as each poll does
        await after("question_mark", shows=["Pause the view", "Export the session"])
        await after("escape", shows=["Sessions: 1, paused", "Events: 9"])
        assert "Pause the view" not in screen(app)
        await after("p", shows=["Sessions: 2", "reply Unseen"])
        await after("e", shows=["session-aaaa1111.html"])
        await after("enter", shows=["Saved"])
        await after("e", *"a.md", "enter", "e", "enter", shows=["exists"])
        await app.workers.wait_for_complete([w for w in app.workers if w.group == "export"])

    drive(app, steps)
    for name, form in (("session-aaaa1111.html", "html"), ("a.md", "md")):
        assert (tmp_path / name).read_text() == "".join(client.export_session("aaaa", form))


def test_it_needs_a_terminal(cli):
    assert "replaybox sessions" in cli("tui", expect=2).stderr
