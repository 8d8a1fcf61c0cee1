"""Changes by MCP servers, PowerShell and hooks. Most need no container."""

from tests.logbuilder import Log

ROOT = "/home/dev/app"


def texts(recovered):
    return {name: data.decode() for name, (data, _) in recovered.files.items()}


def powershell(log, *commands):
    for command in commands:
        log.call("PowerShell", {"command": command}, "", {"stdout": "", "stderr": ""})
    return log


def test_calls_that_state_their_effect_are_replayed(recover):
    log = Log(ROOT).write("a.py", "x = 1\nx = 1\n").write("b.py", "  if b:\n    go()\n")
    diff = "```diff\n--- b.py\n+++ b.py\n@@ -1,2 +1,2 @@\n   if b:\n-    go()\n+    stop()\n```\n"
    for tool, given, text in [
        ("edit_file", {"path": "a.py", "edits": [{"oldText": "1", "newText": "2"}]}, "OK"),
        (
            "edit_file",
            {"path": "a.py", "edits": [{"oldText": "x", "newText": "y"}], "dryRun": True},
            "",
        ),
        (
            "edit_file",
            {"path": "b.py", "edits": [{"oldText": "\tgo()", "newText": "stop()"}]},
            diff,
        ),
        ("write_file", {"path": f"{ROOT}/c.py", "content": "def f(a):\n    pass\n"}, "OK"),
        ("create_directory", {"path": f"{ROOT}/lib"}, "OK"),
        ("move_file", {"source": f"{ROOT}/c.py", "destination": f"{ROOT}/lib/c.py"}, "OK"),
        (
            "replace_content",
            {
                "relative_path": "lib/c.py",
                "needle": r"f\((\w)\).*?pass",
                "repl": r"g($!1): '\n'",
                "mode": "regex",
            },
            "OK",
        ),
        (
            "replace_regex",
            {"relative_path": "a.py", "regex": r"^x = (1)$", "repl": r"z = \1\n"},
            "OK",
        ),
        ("create_text_file", {"relative_path": "d.py", "content": "no"}, "Error executing tool"),
    ]:
        log.call(f"mcp__any-name__{tool}", given, text)
    recovered = recover(log, "--no-bash")
    assert texts(recovered) == {
        "a.py": "x = 2\nz = 1\n\n",
        "b.py": "  if b:\n    stop()\n",
        "lib/c.py": "def g(a): '\\n'\n",
    }
    assert not recovered.flagged


def test_an_unknown_tool_flags_what_it_names_or_is_listed(recover):
    log = Log(ROOT)
    for name in ("a.py", "b.py", "c.py", "d.py", "e.py"):
        log.write(name, "old_name()\n" if name in ("d.py", "e.py") else "pass\n")
    log.call("mcp__ide__tidy", {"files": [f"{ROOT}/a.py"], "projectPath": ROOT}, "OK")
    log.call("mcp__ide__get_file_problems", {"path": "b.py"}, "OK")
    log.call("mcp__ide__execute_command", {"command": "sed -i s/a/b/ c.py"}, "OK")
    log.call("mcp__s__rename_symbol", {"relative_path": "d.py", "name_path": "old_name"}, "OK")
    log.call("mcp__art__generate_image", {"prompt": "A cat", "output_path": "cat.png"}, "OK")
    log.call("mcp__db__migrate", {"to": "latest"}, "OK").call("TodoWrite", {"todos": ["b.py"]}, "")
    recovered = recover(log, "--no-bash")
    assert recovered.flagged == {"a.py", "c.py", "d.py", "e.py", "cat.png"}
    assert [row["program"] for row in recovered.report["assumed_harmless"]] == ["mcp__db__migrate"]


def test_plain_powershell_is_replayed_and_the_rest_is_flagged(recover):
    log = Log("C:\\Users\\dev\\app")
    for name in ("a.cs", "b.cs", "x.tmp", "y.tmp", "c.txt", "d.md", "e.ini", "f.bak", "g.cs"):
        log.write(name, f"{name}\n")
    powershell(
        log,
        "md src | Out-Null; mv A.cs, b.cs -Dest src",
        "Remove-Item *.tmp -Force -Confirm:$false; Remove-Item g.cs -WhatIf",
        "$to = 'lib'; Copy-Item -Recurse src $to; cd lib; ren a.cs A2.cs",
        "New-Item -Path . -Name n.txt -ItemType File -Value 'hi'",
        "'more' >> c.txt; Get-Content g.cs | Out-File copy.txt",
        "[IO.File]::WriteAllText('e.ini', $text)",
        "Get-ChildItem -Recurse -Filter *.bak | ForEach-Object { Remove-Item $_.FullName }",
        "if (Test-Path d.md) { Get-Content d.md | Select-String 'x' }",
    )
    recovered = recover(log, "--no-bash")
    assert recovered.flagged == {"c.txt", "copy.txt", "e.ini", "f.bak"}
    assert {n: t for n, t in texts(recovered).items() if n not in recovered.flagged} == {
        "src/a.cs": "a.cs\n",
        "src/b.cs": "b.cs\n",
        "lib/A2.cs": "a.cs\n",
        "lib/b.cs": "b.cs\n",
        "n.txt": "hi",
        "d.md": "d.md\n",
        "g.cs": "g.cs\n",
    }


def test_a_removal_by_powershell_is_a_restore_point(recover):
    log = Log(ROOT).prompt("Start")
    for name in ("a", "b"):
        log.write(f"src/{name}.py", "".join(f"{name}{n} = {n}\n" for n in range(30)))
    powershell(log, "Remove-Item -Recurse -Force src").prompt("Oh no, my files are gone!")
    assert set(recover(log, "--no-bash").files) == {"src/a.py", "src/b.py"}


def test_commands_reach_a_file_in_any_case_or_through_a_link(recover):
    log = Log("/Users/dev/app").write("Docs/Plan.md", "one\n").write("Old.md", "old\n")
    log.bash("readlink /Users/dev/link", "/Users/dev/app")
    log.bash("echo two >> docs/plan.md && mv old.md OLD.md").write("docs/new.md", "new\n")
    log.call("Monitor", {"command": "echo /Users/dev/link > /Users/dev/link/where"}, "Started")
    recovered = recover(log)
    assert texts(recovered) == {
        "Docs/Plan.md": "one\ntwo\n",
        "Docs/new.md": "new\n",
        "OLD.md": "old\n",
        "where": "/Users/dev/link\n",
    }
    assert not recovered.flagged


def test_a_renamed_project_leaves_its_old_name_to_another(recover, tmp_path):
    old = Log("/home/dev/old").write("a.txt", "a\n").bash(f"mv /home/dev/old {ROOT}")
    old.wait(600).write("stranger.txt", "s\n").save(tmp_path / "claude")
    recovered = recover(Log(ROOT).wait(60).write("b.txt", "b\n"), "--no-bash")
    assert set(recovered.files) == {"a.txt", "b.txt"}


def test_a_likely_other_root_gets_a_note_with_the_flag(recover, tmp_path):
    Log("/mnt/my boats").write("berths.py", "1\n").write("fees.py", "1\n").save(tmp_path / "claude")
    Log("/mnt/app").write("README.md", "1\n").save(tmp_path / "claude")
    log = Log(ROOT).wait(600).read("berths.py", "1\n").read("fees.py", "1\n").read("README.md", "")
    [note] = [n for n in recover(log, "--no-bash").report["notes"] if "--source-root" in n]
    assert note.endswith("--source-root '/mnt/my boats'")
