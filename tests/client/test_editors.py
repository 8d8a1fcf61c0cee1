import json

import pytest

from replaybox.client import _inputs
from replaybox.local import editors
from tests.editors import Editor
from tests.logbuilder import START, Log

ROOT = "/home/dev/my app"


def names(*roots):
    return [(save.editor, save.name) for save in editors.read_history(roots).saves]


@pytest.mark.parametrize(
    ("folder", "resource", "root", "editor"),
    [
        (".config/Code", f"{ROOT}/é.txt", ROOT + "/", "VS Code"),
        ("Library/Application Support/Cursor", "/Users/d/App/é.txt", "/Users/d/app", "Cursor"),
        (".var/app/x/config/VSCodium", f"{ROOT}/é.txt", ROOT, "VSCodium"),
        (".cursor-server/data", "vscode-remote://ssh-remote%2Bbox/a/é.txt", "/a", "Cursor"),
        ("c/Users/d/AppData/Roaming/Code", "vscode-remote://wsl%2Bubuntu/a/é.txt", "/a", "VS Code"),
        ("c/Users/d/AppData/Roaming/Code", "file://wsl.localhost/Ubuntu/a/é.txt", "/a", "VS Code"),
        ("c/Users/d/AppData/Roaming/Code", "file:///c%3A/App/é.txt", "/mnt/c/app", "VS Code"),
        ("c/Users/d/AppData/Roaming/Code", "file:///c%3A/App/é.txt", "C:\\App", "VS Code"),
    ],
)
def test_each_system_is_found(home, monkeypatch, folder, resource, root, editor):
    monkeypatch.setenv("WSL_DISTRO_NAME", "Ubuntu")
    monkeypatch.setattr(editors, "WSL_DRIVES", str(home))
    Editor(home, folder).save(resource, "x", START)
    assert names(root) == [(editor, "é.txt")]


def test_nothing_but_the_projects_own_saves_is_listed(home):
    editor = Editor(home)
    for other in (f"{ROOT}-2/a", f"{ROOT}/../b/a", f"{ROOT}/.git/config", ROOT):
        editor.save(other, "x", START)
    editor.save("vscode-remote://ssh-remote%2Bbox/home/dev/my%20app/a", "x", START)
    (editor.save(f"{ROOT}/torn", "x", START).parent / "entries.json").write_text('{"reso')
    outside = editor.save(f"{ROOT}/escapes", "x", START).parent / "entries.json"
    (home / "key").write_text("private")
    outside.write_text(outside.read_text().replace('"A0.txt"', json.dumps(str(home / "key"))))
    editor.save(f"{ROOT}/renamed", "under its old name", START)
    copy = editor.save(f"{ROOT}/renamed", "x", START.replace(hour=10), source="renamed.source")

    found = editors.read_history([ROOT])
    assert [save.copy for save in found.saves] == [copy]
    assert found.unreadable == ["escapes"]


def sent(home, log, saved, *, with_ignored=False):
    for name in saved:
        Editor(home).save(f"{ROOT}/{name}", "x", START)
    log.save(home / "claude")
    inputs = _inputs.gather([ROOT], home / "claude", [], None)
    inputs = inputs.with_editor_history(None, with_ignored=with_ignored)
    return {save.name for save in inputs.sightings.saves}, " ".join(inputs.gaps)


def test_ignored_files_stay_here_by_rules_that_only_the_logs_hold(home):
    log = Log(ROOT).write(".gitignore", "/private/\n").bash("echo '*.local' >> .gitignore")
    log.bash("cat >> .gitignore <<'EOF'\nnotes.md\nEOF").bash("cat web/.gitignore", "/keys\n")
    private = [".env", "private/a.txt", "src/db.local", "notes.md", "web/keys/a"]
    found, said = sent(home, log, [*private, "src/app.py"])
    assert found == {"src/app.py"}
    assert "--send-ignored" in said
    assert sent(home, log, [], with_ignored=True) == ({*private, "src/app.py"}, "")


def test_with_no_rule_only_what_the_logs_name_is_sent(home):
    assert sent(home, Log(ROOT).write("app.py", "1\n"), ["app.py", "mine.cfg"])[0] == {"app.py"}
