import pytest

from replaybox.shell.footprint import Footprint, footprint, script_footprints
from replaybox.shell.source_code import written_by_code

FILES = ["a.txt", "app.db", "src/b.txt"]


@pytest.mark.parametrize(
    ("command", "changed"),
    [
        ("ffprobe -show_entries format=size /tmp/a.mov", []),
        ("""ls | awk -F'|' '{printf "%s | %s > x", $1, $2}'""", []),
        ("""ls | awk '{print $1 | "sh"}'""", FILES),
        ("""ls | awk '/"/ {print > "a.txt"}'""", FILES),
        ("sqlite3 app.db 'SELECT 1'", []),
        ("sqlite3 app.db 'DELETE FROM t'", ["app.db"]),
        ("sqlite3 app.db < x.sql", ["app.db"]),
        ("frob grep x src", []),
        ("frob find src -delete", ["src/b.txt"]),
        ("frob --in-place a.txt", ["a.txt"]),
        ("frob --in-place a.txt src", FILES),
        ("frob --in-place", FILES),
        ('frob push --title "$TITLE"', []),
        ('frob --write "$FILE"', FILES),
        ('JAR=$(mktemp); rm -f "$JAR"', []),
        ('F=/p/a.txt; rm "$F"', ["a.txt"]),
        ('F=/p/a.txt; F=$(pick); rm "$F"', FILES),
    ],
)
def test_what_a_command_may_change(command, changed):
    prints = script_footprints(command, "/p", root="/p")
    assert [name for name in FILES if any(one.select([f"/p/{name}"]) for one in prints)] == changed


@pytest.mark.parametrize(
    ("code", "changed"),
    [
        ("import sqlite3; sqlite3.connect('app.db').execute('SELECT 1')", []),
        ("import sqlite3; sqlite3.connect('app.db').execute('DELETE FROM t')", ["app.db"]),
        ("json.dump(json.load(open('a.txt')), sys.stdout)", []),
        ("open('a.txt', 'w').write(open('src/b.txt').read())", ["a.txt"]),
    ],
)
def test_what_a_script_may_change(code, changed):
    found = written_by_code(code, [], "/p", Footprint())
    assert [name for name in FILES if found.select([f"/p/{name}"])] == changed


def test_a_script_named_like_a_scaffold_is_left_to_be_read():
    assert not footprint(["./create-user.sh"], "/p").known
    assert footprint(["create-vite", "web"], "/p").creates == ("/p/web",)
