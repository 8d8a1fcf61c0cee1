"""Seeded logs shaped like real ones: mostly conversation and tool output."""

import json
import random
import uuid
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

ROOT = "/home/dev/shop"
START = 1_777_885_200.0
_SYLLABLES = "ka lo mi ne ru sa ti vo be da fi go hu ja ke li mo nu pa re si to un ve".split()


class Words:
    """Text that compresses about as well as prose and code do."""

    def __init__(self, chance: random.Random, prose: str = "") -> None:
        self._chance = chance
        self._words = [
            "".join(chance.choices(_SYLLABLES, k=chance.randint(1, 4))) for _ in range(4000)
        ]
        weights = [1 / rank for rank in range(1, len(self._words) + 1)]
        lines = (chance.choices(self._words, weights, k=11) for _ in range(60_000))
        self._prose = prose or "\n".join(" ".join(line) for line in lines)

    def prose(self, size: int) -> str:
        start = self._chance.randrange(len(self._prose) - size)
        return self._prose[start : start + size].strip()

    def code(self, number: int) -> str:
        a, b, c = self._chance.sample(self._words, 3)
        return f'    {a}_{number} = {b}("{c}")'


@dataclass
class Project:
    """What the logs describe. `files` is the truth at their end."""

    files: dict[str, str] = field(default_factory=dict)
    commands: list[str] = field(default_factory=list)
    now: float = START


class Session:
    def __init__(self, chance: random.Random, words: Words, project: Project) -> None:
        self._chance, self._words, self._project = chance, words, project
        self.id = self._uuid()
        self.lines: list[str] = []
        self._leaf: str | None = None

    def prompt(self) -> None:
        self._record("user", {"role": "user", "content": self._words.prose(300)})

    def say(self, size: int) -> None:
        self._reply({"type": "text", "text": self._words.prose(size)})

    def write(self, name: str, lines: int) -> None:
        body = (self._words.code(number) for number in range(lines))
        text = "def main():\n" + "\n".join(body) + "\n"
        path, before = f"{ROOT}/{name}", self._project.files.get(name)
        self._project.files[name] = text
        details = {"type": "update" if before else "create", "filePath": path, "content": text}
        details |= {"structuredPatch": [], "originalFile": before}  # type: ignore[dict-item]
        self._call(
            "Write", {"file_path": path, "content": text}, f"File created at {path}", details
        )

    def edit(self, name: str) -> None:
        path, before = f"{ROOT}/{name}", self._project.files[name]
        lines = before.split("\n")
        at = self._chance.randrange(1, len(lines) - 1)
        old, new = lines[at], self._words.code(self._chance.getrandbits(30))
        self._project.files[name] = before.replace(old, new, 1)
        above, below = lines[max(at - 3, 0) : at], lines[at + 1 : min(at + 4, len(lines) - 1)]
        shown = [*(f" {x}" for x in above), f"-{old}", f"+{new}", *(f" {x}" for x in below)]
        start, count = at - len(above) + 1, len(shown) - 1
        hunk = {"oldStart": start, "oldLines": count, "newStart": start, "newLines": count}
        details = {"filePath": path, "oldString": old, "newString": new, "originalFile": before}
        more = {
            "structuredPatch": [hunk | {"lines": shown}],
            "userModified": False,
            "replaceAll": False,
        }
        given = {"replace_all": False, "file_path": path, "old_string": old, "new_string": new}
        self._call("Edit", given, f"The file {path} has been updated.", details | more)

    def read(self, name: str) -> None:
        path, text = f"{ROOT}/{name}", self._project.files[name]
        lines = text.split("\n")
        shown = "\n".join(f"{number:6}→{line}" for number, line in enumerate(lines, 1))
        file = {"filePath": path, "content": text, "numLines": len(lines), "startLine": 1}
        details = {"type": "text", "file": file | {"totalLines": len(lines)}}
        self._call("Read", {"file_path": path}, shown, details)

    def bash(self, command: str, output: str) -> None:
        details = {"stdout": output, "stderr": "", "interrupted": False, "isImage": False}
        given = {"command": command, "description": self._words.prose(40)}
        self._call("Bash", given, output, details)

    def grep(self, size: int) -> None:
        found = self._words.prose(size)
        details = {"mode": "content", "numFiles": 0, "filenames": [], "content": found}
        self._call(
            "Grep", {"pattern": self._words.prose(12), "output_mode": "content"}, found, details
        )

    def save(self, claude: Path) -> Path:
        path = claude / "projects" / ROOT.replace("/", "-") / f"{self.id}.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a", encoding="utf-8") as log:
            log.writelines(self.lines)
        self.lines = []
        return path

    def _call(self, tool: str, given: object, text: str, details: object) -> None:
        name = f"toolu_{self._chance.getrandbits(96):024x}"
        self._reply({"type": "tool_use", "id": name, "name": tool, "input": given})
        block = {"tool_use_id": name, "type": "tool_result", "content": text}
        self._record("user", {"role": "user", "content": [block]}, toolUseResult=details)

    def _reply(self, block: dict[str, Any]) -> None:
        usage = {"input_tokens": 3, "cache_read_input_tokens": 50_000, "output_tokens": 200}
        message = {"model": "claude", "id": f"msg_{self._chance.getrandbits(96):024x}"}
        rest = {"type": "message", "role": "assistant", "content": [block], "usage": usage}
        self._record("assistant", message | rest)

    def _record(self, kind: str, message: object, **more: object) -> None:
        self._project.now += 0.7
        parent, self._leaf = self._leaf, self._uuid()
        when = datetime.fromtimestamp(self._project.now, UTC).isoformat(timespec="milliseconds")
        record = {"parentUuid": parent, "isSidechain": False, "type": kind, "message": message}
        record |= {"uuid": self._leaf, "timestamp": when[:-6] + "Z", **more, "cwd": ROOT}
        record |= {"sessionId": self.id, "version": "2.0.77", "gitBranch": "main"}
        self.lines.append(json.dumps(record, ensure_ascii=False, separators=(",", ":")) + "\n")

    def _uuid(self) -> str:
        return str(uuid.UUID(int=self._chance.getrandbits(128), version=4))


class Generator:
    def __init__(self, claude: Path, files: int, seed: int = 1, prose: str = "") -> None:
        self.claude, self.project = claude, Project()
        self.chance = random.Random(seed)
        self.words = Words(self.chance, prose)
        self.sessions: list[Session] = []
        self._names = [f"pkg{number % 30}/module_{number}.py" for number in range(files)]

    def session(self) -> Session:
        self.sessions.append(Session(self.chance, self.words, self.project))
        return self.sessions[-1]

    def work(self, session: Session, calls: int, talk: int = 2300) -> None:
        """`talk` is the bytes of conversation for each call."""
        chance, files = self.chance, self.project.files
        for number in range(calls):
            if number % 25 == 0:
                session.prompt()
            session.say(chance.randint(talk // 2, talk * 3 // 2))
            name, roll = chance.choice(self._names), chance.random()
            if name not in files or roll < 0.02:
                session.write(name, chance.randint(20, 90))
            elif roll < 0.32:
                session.edit(name)
            elif roll < 0.62:
                session.read(name)
            elif roll < 0.82:
                command = chance.choice(
                    (f"pytest {name} -q", f"grep -rn todo {name}", "ruff check")
                )
                session.bash(command, self.words.prose(chance.randint(200, 4000)))
            else:
                session.grep(chance.randint(200, 3000))
        session.save(self.claude)


def many_sessions(
    claude: Path, sessions: int = 60, calls: int = 40_000, files: int = 600, talk: int = 2300
) -> Generator:
    generator = Generator(claude, files)
    for _ in range(sessions):
        generator.work(generator.session(), calls // sessions, talk)
    return generator
