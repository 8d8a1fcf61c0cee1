"""Writes an editor's local history, as VS Code lays it out."""

import hashlib
import json
from urllib.parse import quote


class Editor:
    def __init__(self, home, folder=".config/Code"):
        self.history = home / folder / "User/History"

    def save(self, path, text, time, **fields):
        """`path` is absolute or a URI, and `time` a datetime. Returns the copy."""
        resource = path if "://" in path else f"file://{quote(path)}"
        folder = self.history / hashlib.sha1(resource.encode()).hexdigest()[:8]
        folder.mkdir(parents=True, exist_ok=True)
        index = folder / "entries.json"
        entries = json.loads(index.read_text())["entries"] if index.exists() else []
        copy = folder / f"A{len(entries)}.txt"
        copy.write_bytes(text.encode())
        entries.append({"id": copy.name, "timestamp": int(time.timestamp() * 1000), **fields})
        index.write_text(json.dumps({"version": 1, "resource": resource, "entries": entries}))
        return copy
