"""The JSON API and MCP, as served on the loopback address."""

import asyncio
import http.client
import json
import signal
import subprocess
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

import mcp

from tests.archive.samples import MARKUP, ROOT, SECRET, finished, limited
from tests.conftest import PROGRAMS


@contextmanager
def serving(*words):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([PROGRAMS / "replaybox", *words], **pipes) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.send_signal(signal.SIGINT)
        said = server.stderr.read()
    assert server.returncode == 0 and "Traceback" not in said, said


def ask(url, method="GET", body=None, **headers):
    parts = urlsplit(url)
    assert parts.hostname == "127.0.0.1"
    with closing(http.client.HTTPConnection(parts.netloc, timeout=60)) as connection:
        connection.request(method, url.partition(parts.netloc)[2], body, headers)
        reply = connection.getresponse()
        return reply.status, reply.read().decode()


def without_secret(url):
    return url.replace(urlsplit(url).path.split("/")[1], "guess")


def test_the_json_api(archive):
    client = archive(finished(), limited())
    client.update_session("aaaa", name="My login")
    job = client.wait(client.start(source_roots=[ROOT], dry_run=True).id)
    with serving("ui") as url:

        def get(path, status=200):
            got, text = ask(f"{url}api/{path}")
            assert got == status and SECRET not in text, text
            found = json.loads(text)
            assert found["version"] == 1
            return found

        first, second = get("sessions?limit=1"), get("sessions?limit=1&offset=1")
        assert (first["sessions"][0]["title"][:8], first["next_offset"]) == ("<script>", 1)
        assert (second["sessions"][0]["name"], second["next_offset"]) == ("My login", None)
        assert get("sessions?ending=finished")["sessions"] == second["sessions"]
        assert get("sessions/my%20login")["outline"]["files"] == ["login.py"]
        assert get("sessions/latest/events?limit=1")["events"][0]["text"] == MARKUP
        assert [e["number"] for e in get("sessions/aaaa/events?offset=6")["events"]] == [6, 7]
        assert get("sessions/aaaa/brief")["brief"] == client.brief("aaaa")
        assert get("sessions/aaaa/diff/bbbb")["files"]["only_a"] == ["login.py"]
        assert "__SECRET_1__" in get("search?q=key&tool=Write")["events"][0]["text"]
        assert len(get("search?tool=Bash")["events"]) == 4
        assert get("stats")["total"]["sessions"] == 2
        (listed,) = get("recoveries")["recoveries"]
        assert get(f"recoveries/{job.id}") == listed | {"version": 1}
        assert get(f"recoveries/{job.id}/report") == client.report(job.id)
        assert get("sessions/cccc", 404)["error"]["reason"] == "SESSION_NOT_FOUND"
        assert "sessions/{id}" in get("nothing", 404)["error"]["message"]
        for wrong in ("tags=a", "tag=a&tag=b", "limit=0", "limit=501", "offset=x", "since=soon"):
            assert get(f"sessions?{wrong}", 400)["error"]["message"]
        assert ask(f"{url}api/sessions", "POST")[0] == 405
        assert ask(without_secret(f"{url}api/sessions"))[0] == 403
        assert ask(f"{url}api/sessions", Host="rebound.example")[0] == 400
        assert "My login</a>" in ask(url)[1]
        assert "pytest -q" in ask(f"{url}?tool=Bash")[1]


def test_mcp_over_http(archive, cli):
    client = archive(finished(), limited())

    async def talk(url):
        async with mcp.Client(url) as agent:
            await agent.call_tool("replay_tag", {"session": "bbbb", "name": "Odd"})
            page = await agent.call_tool("replay_export", {"session": "odd", "format": "html"})
            return page.structured_content["text"]

    with serving("mcp", "--http") as url:
        assert asyncio.run(talk(url)) == "".join(client.export_session("bbbb", "html"))
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/list"})
        usual = {"Content-Type": "application/json", "Accept": "application/json"}
        assert "replay_search" in ask(url, "POST", body, **usual)[1]
        assert ask(without_secret(url), "POST", body, **usual)[0] == 403
        assert ask(url, "POST", body, **usual, Origin="https://site.example")[0] == 403
        assert ask(url, "POST", body, **usual, Host="rebound.example")[0] == 400
    assert "--http" in cli("mcp", "--port", "1", expect=2).stderr
