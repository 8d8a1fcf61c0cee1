import asyncio
import json
import os
import shutil

import mcp

from tests.archive.samples import MARKUP, SECRET, finished, limited
from tests.conftest import PROGRAMS
from tests.logbuilder import Log


def test_a_real_client_calls_every_tool(claude, tmp_path):
    root = str(tmp_path)
    finished(root).bash("sed -i s/KEY/NAME/ login.py; seq 9000 > n").bash("rm login.py n").save(
        claude
    )
    limited("/home/dev/other").reply("long " * 9000).save(claude)
    asking = Log(root, start="2026-05-07T09:00:00Z").prompt("Go on")
    asking.call("mcp__replaybox__replay_resume", {}, None).save(claude)
    server = mcp.StdioServerParameters(
        command=str(PROGRAMS / "replaybox"), args=["mcp"], env=dict(os.environ), cwd=root
    )

    async def talk():
        called = set()

        async def call(name, /, fails=False, **arguments):
            called.add(f"replay_{name}")
            result = await client.call_tool(f"replay_{name}", arguments)
            text = result.content[0].text
            assert result.is_error == fails and SECRET not in text and "\x1b" not in text, text
            return text if fails else result.structured_content

        async def paged(name, **arguments):
            pages = [await call(name, **arguments)]
            while offset := pages[-1]["next_offset"]:
                pages.append(await call(name, **arguments, offset=offset))
            assert len(pages) > 1
            return "".join(page["text"] for page in pages)

        async with mcp.Client(server) as client:
            assert (await call("status"))["archive"]["waiting"] == 3
            assert "replay_checkpoint" in await call("resume", fails=True)
            saved = await call("checkpoint", note=f"Rotate {SECRET}", session="aaaa")
            assert saved["synced"]["files"] == 3
            assert (await call("status"))["latest"]["id"] == asking.session
            brief = (await call("resume"))["brief"]
            assert "Add a login page" in brief and "Rotate" in brief

            page = await call("sessions", limit=2)
            assert (len(page["sessions"]), page["next_offset"]) == (2, 2)
            assert (await call("sessions", offset=2))["sessions"][0]["id"].startswith("aaaa")
            assert (await call("insights", session="aaaa"))["files"] == ["login.py"]
            assert (await call("stats", project="."))["total"]["sessions"] == 2
            assert (
                "__SECRET" in (await call("search", query="KEY", tool="Write"))["events"][0]["text"]
            )
            assert "30d" in await call("search", fails=True, query="a", since="soon")
            assert (await call("diff", a="aaaa", b="bbbb"))["files"]["only_b"] == ["<i>.txt"]
            assert (await call("tag", add=["wip"]))["tags"] == ["wip"]
            exported = json.loads(await paged("export", session="bbbb", format="json"))
            assert exported["events"][0]["text"] == MARKUP
            html = await paged("export", session="bbbb", format="html")
            assert html.startswith("<!doctype html>") and html.rstrip().endswith("</html>")
            assert "&lt;script&gt;" in html and "&amp;lt;" not in html and "<script" not in html
            named = await call("tag", session="aaaa", name="Login", add=["a"], clear=True)
            assert (named["name"], named["tags"]) == ("Login", ["a"])
            assert len((await call("search", tag="a", tool="Write"))["events"]) == 2

            shown = await call("recover_file", path="login.py")
            assert (shown["text"], shown["exact"]) == ("NAME = '__SECRET_1__'\n", False)
            assert (await paged("recover_file", path="n")).split() == [
                f"{n + 1}" for n in range(9000)
            ]
            (point,) = (await call("restore_points", limit=1))["restore_points"]
            assert "login.py" in point["files"]
            shutil.rmtree(claude)
            again = {"path": "login.py", "save_to": "login.py", "archived": True}
            await call("recover_file", **again)
            assert (tmp_path / "login.py").read_text() == f"NAME = '{SECRET}'\n"
            assert "exists" in await call("recover_file", fails=True, **again)
            assert called == {tool.name for tool in (await client.list_tools()).tools}
            assert len(called) == 12

    asyncio.run(talk())
