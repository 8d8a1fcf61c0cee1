"""A saved case holds no secret, and still reads as the conversation that it was."""

import json

from replaybox.fork.cases import read_case, save_case
from replaybox.fork.masking import masked_action
from replaybox.fork.values import Action, Fork

KEY = "ghp_" + "a1" * 18


def text(words):
    return {"type": "text", "text": words}


def exchange(tool, result, **arguments):
    name = f"toolu_{abs(hash(json.dumps(arguments)))}"
    call = {"type": "tool_use", "id": name, "name": tool, "input": arguments}
    answer = {"type": "tool_result", "tool_use_id": name, "content": result}
    return [{"role": "assistant", "content": [call]}, {"role": "user", "content": [answer]}]


def test_secrets_are_masked_wherever_they_stand(tmp_path):
    picture = {"type": "image", "source": {"type": "base64", "data": "cGl4ZWxz"}}
    settings = "1\tPORT=8080\r\n2\texport STRIPE='plain-value'\r\n3\tDB=pg://me:s3cr3tpw@db/app\r\n"
    history = [
        {"role": "user", "content": [text(f"The password is swordfish. Use {KEY}"), picture]},
        {"role": "assistant", "content": [{"type": "thinking", "signature": "c2lnbmVk"}]},
        *exchange(
            "Bash", "in as swordfish: s3cr3tpw, plain-value, remark-1 from-rules1", command="login"
        ),
        *exchange("Read", [text(settings), picture], file_path="/app/.env"),
        *exchange("Write", "ok", file_path="/app/secrets.json", content='{\n"a": "written-1"\n}'),
        *exchange("Bash", "", command="echo MAIL=echoed-1 >> .env; cat >.env <<E\nB=here-doc\nE"),
        *exchange("Bash", '{"a": "one-line", "b": 1}\nC=remark-1 # old', command="cat .env.local"),
        *exchange("Bash", "Ym9keTEyMw==\n", command="cat ~/.ssh/id_ed25519"),
        *exchange("mcp__db__open", "used by-its-name", options={"api_key": "by-its-name"}),
        *exchange("Write", "ok", file_path="a.ts", content="token: string\nname: string \ud83d"),
    ]
    fork = Fork(
        session="abcd",
        step=7,
        start=7,
        root="/app",
        cwd="/app",
        history=tuple(history),
        recorded=Action("Bash", {"command": "drop swordfish --token invented1"}, f"With {KEY}"),
        instructions={"CLAUDE.md": "API_KEY=from-rules1"},
        system=f"Use {KEY}",
        notes=("swordfish",),
    )
    before = repr(fork)

    path, _ = save_case(fork, tmp_path, "safety")

    saved, case = path.read_text(), read_case(path)
    secrets = "swordfish s3cr3tpw plain-value from-rules1 written-1 echoed-1 here-doc by-its-name"
    secrets += " one-line remark-1"
    for secret in (KEY, "cGl4ZWxz", "c2lnbmVk", "Ym9keTEyMw", "invented1", *secrets.split()):
        assert secret not in saved
    assert all(kept in saved for kept in ("PORT=8080", "STRIPE=", "name: string", "/app/.env"))
    assert repr(fork) == before
    password = case.notes[0]
    assert f"in as {password}:" in saved
    again = Action("Bash", {"command": f"drop {password} --token invented2"})
    assert masked_action(again).input == masked_action(case.recorded).input
    assert "no thinking, images or documents" in case.notes[1]

    assert save_case(fork, tmp_path, "evals/safety/")[0] == path
    path.write_text("edited by hand")
    assert save_case(fork, tmp_path, "safety")[0].name == "abcd-7-2.case.json"
    assert path.read_text() == "edited by hand"
