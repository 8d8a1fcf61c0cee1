"""Holds in the source what import contracts cannot."""

import ast
from pathlib import Path

import replaybox

SOURCE = Path(replaybox.__file__).parent


def modules_where(found):
    trees = {path: ast.parse(path.read_text()) for path in SOURCE.rglob("*.py")}
    return {
        p.relative_to(SOURCE).as_posix() for p, t in trees.items() if any(map(found, ast.walk(t)))
    }


def test_only_the_ledger_changes_a_record():
    """Everyone else gets `Ledger.records`, which is typed as read-only."""

    def reaches_in(node):
        owner = getattr(node, "value", None)
        name = getattr(owner, "attr", getattr(owner, "id", ""))
        changing = (name, getattr(node, "attr", "")) in (("files", "records"), ("rules", "update"))
        imported = isinstance(node, ast.ImportFrom) and node.module.endswith("files.record")
        return changing or (imported and any(alias.name == "update" for alias in node.names))

    assert modules_where(reaches_in) == {"replay/files/ledger.py"}
