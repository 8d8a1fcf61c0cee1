"""Takes the secrets out of a fork, so that it can be committed. Best effort: it knows shapes.

A secret that is recognised in one place is masked wherever else it stands, under the same
placeholder, so the conversation still reads as one.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import re2

from replaybox.core.patterns import regex
from replaybox.core.redact import redact
from replaybox.core.secret_names import is_secret_file
from replaybox.fork.instructions import USER, skill_name
from replaybox.fork.values import Action, Fork, Message

PLACEHOLDER = regex(r"__SECRET_\d+__")

_STRUCTURE = ("type", "id", "tool_use_id", "name", "tool_name")
_THOUGHTS = ("thinking", "redacted_thinking")  # signed, so they cannot be changed
_MEDIA = ("image", "document")
_PATH = regex(r"""[^\s"'`;&|<>()=,:]+""")
_LINE = regex(r"^(\s*\d+[\t→]|\S+:\d+:)?(.*)$", re.MULTILINE)  # as Read or grep numbers it
_SETTING = regex(r"""\s*(?:[#-] *)?(?:export +)?["']?[\w.-]+["']? *(?:=|: |:(?=")) *(.*)""")
_WITHIN = regex(r'(?i)(password +|": *"|\w=["\']?|>)([^\s"\'<]+)')  # .netrc, JSON, XML
_ORDINARY = regex(
    r"(?i)[\W_]*|\d{1,5}|[\d.]{1,15}|true|false|null|none|yes|no|on|off|localhost|debug|info"
    r"|dev(elopment)?|prod(uction)?|test|staging|local"
)
_CODE = regex(r"[A-Za-z_.]+|[\w.]+[(\[].*|[A-Za-z_.]+[)\]}:].*")
_CODE_NAME = regex(r"[a-z] *[=:] *$")
_NO_FILE = ("process.env", "import.meta.env")
_PUNCTUATION = ".,;:!?)"
_SHORTEST = 6  # a shorter secret is masked only where it was recognised


def masked(fork: Fork) -> tuple[Fork, int]:
    """And how many secrets were masked. Of its instructions, only the project's skills stay."""
    history = _without_opaque(fork.history)
    lost = history != list(fork.history)
    action = fork.recorded
    mask, call = _Mask(), _call(action)
    blocks = [*(block for message in history for block in message["content"]), call]
    mask.hide_secret_files(blocks)
    rest = [action.text, fork.system, fork.root, fork.cwd, list(fork.notes)]
    mask.learn([blocks, rest, list(fork.instructions.values())])

    text, system, root, cwd, notes = mask.apply(rest)
    if lost:
        notes.append("The case holds no thinking, images or documents, which cannot be masked.")
    result = replace(
        fork,
        root=root,
        cwd=cwd,
        history=tuple(m | {"content": list(map(mask.block, m["content"]))} for m in history),
        recorded=Action(action.tool, mask.apply(call["input"]), text),
        instructions={
            name: mask.apply(skill)
            for name, skill in fork.instructions.items()
            if skill_name(name) and not name.startswith(USER)
        },
        system=system,
        notes=tuple(notes),
    )
    return result, mask.count


def masked_action(action: Action, sources: Iterable[str] = ()) -> Action:
    """With one placeholder for all secrets, so that it can be compared with a saved action.

    `sources` are the texts that it may have taken a secret from.
    """
    mask, call = _Mask(), _call(action)
    mask.hide_secret_files([call])
    parts = [call["input"], action.text]
    mask.learn([parts, list(sources)])
    plain = PLACEHOLDER.sub("__SECRET__", json.dumps(mask.apply(parts)))
    return Action(action.tool, *json.loads(plain))


class _Mask:
    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self._everywhere: set[str] = set()
        self._anywhere: Any = None

    @property
    def count(self) -> int:
        return len(self._numbers)

    def learn(self, value: Any) -> None:
        """Note the secrets that are to be masked wherever they stand."""
        for key, text in _texts(value):
            if _is_named_secret(key, text):
                self._everywhere.add(text)
            found = redact(text)
            for start, _, secret in found.secrets:
                # `token = read_token()` has the shape of a secret, and the name occurs all over.
                before = found.text[max(start - 8, 0) : start]
                if not (_CODE.fullmatch(secret) and _CODE_NAME.search(before)):
                    self._everywhere.update((secret, secret.rstrip(_PUNCTUATION)))
        wanted = [s for s in self._everywhere if len(s) >= _SHORTEST and not PLACEHOLDER.search(s)]
        if wanted:
            options = re2.Options()
            options.longest_match, options.max_mem = True, 1 << 30
            pattern = b"|".join(re2.escape(s.encode(errors="replace")) for s in wanted)
            self._anywhere = re2.compile(pattern, options)

    def block(self, block: Message) -> Message:
        return {k: v if k in _STRUCTURE else self.apply(v) for k, v in block.items()}

    def apply(self, value: Any, key: str = "") -> Any:
        if isinstance(value, Mapping):
            kept = {"type": value["type"]} if value.get("type") == "text" else {}
            return {name: self.apply(item, name) for name, item in value.items()} | kept
        if isinstance(value, list):
            return [self.apply(item, key) for item in value]
        if not isinstance(value, str):
            return value
        if _is_named_secret(key, value):
            return self._placeholder(value)
        found, pieces, done = redact(value), [], 0
        for start, end, secret in found.secrets:
            pieces += [self._known(found.text[done:start]), self._placeholder(secret)]
            done = end
        return "".join([*pieces, self._known(found.text[done:])])

    def hide_secret_files(self, blocks: Iterable[Message]) -> None:
        for block in _holding_secret_files(blocks):
            block.update(self._of_secret_file(block))

    def _of_secret_file(self, block: Message) -> Message:
        """The parts of a call or result that hold such a file's text, with every value masked."""
        if block["type"] == "tool_result":
            content = block.get("content") or ""
            if isinstance(content, str):
                return {"content": self._values(content)}
            parts = [p | {"text": self._values(p["text"])} if "text" in p else p for p in content]
            return {"content": parts}
        return {"input": self._written(block["input"])}

    def _written(self, value: Any, key: str = "") -> Any:
        if isinstance(value, Mapping):
            return {name: self._written(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return [self._written(item, key) for item in value]
        if key == "command" and isinstance(value, str):
            first, newline, rest = value.partition("\n")  # the rest may be a here-document
            first = re.sub(r"""(?<=\w=)[^\s"'$;&|]+""", lambda m: self._value(m[0]), first)
            return first + newline + self._values(rest)
        is_text = key in ("content", "old_string", "new_string") and isinstance(value, str)
        return self._values(value) if is_text else value

    def _values(self, text: str) -> str:
        def line(match: re.Match[str]) -> str:
            body = match[2]
            if (setting := _SETTING.fullmatch(body)) and setting[1].strip("=\r"):
                value = setting[1]
            elif len(body.split()) == 1 and len(body) >= (8 if re.search(r"\d", body) else 32):
                value = body  # a token, or a line of a key
            else:
                return _WITHIN.sub(lambda m: m[1] + self._value(m[2]), match[0])
            bare = value.partition(" #")[0].strip().rstrip(",").strip("\"'")
            return match[0][: len(match[0]) - len(value)] + value.replace(bare, self._value(bare))

        # The password inside a URL, say, may also stand by itself.
        self._everywhere.update(secret for _, _, secret in redact(text).secrets)
        return _LINE.sub(line, text)

    def _value(self, value: str) -> str:
        if _ORDINARY.fullmatch(value):
            return value
        if not value.isalpha() or len(value) > 15:  # or a database's name would go from every path
            self._everywhere.add(value)
        return self._placeholder(value)

    def _known(self, text: str) -> str:
        if self._anywhere is None:
            return text
        data = self._anywhere.sub(
            lambda match: self._placeholder(match[0].decode()).encode(), text.encode()
        )
        return str(data.decode())

    def _placeholder(self, secret: str) -> str:
        if PLACEHOLDER.fullmatch(secret):
            return secret
        number = self._numbers.setdefault(secret.rstrip(_PUNCTUATION), len(self._numbers) + 1)
        return f"__SECRET_{number}__"


def _call(action: Action) -> Message:
    return {"type": "tool_use", "id": "", "name": action.tool, "input": dict(action.input)}


def _is_named_secret(key: str, text: str) -> bool:
    """Whether a tool's argument is one by its name, as `api_key` is."""
    named = re.search(r"(?i)secret|token|pass|key|credential", key)
    return bool(named and text) and bool(redact(f'{key}="value"').secrets)


def _texts(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, Mapping):
        for name, item in value.items():
            yield from _texts(item, name)
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item, key)


def _holding_secret_files(blocks: Iterable[Message]) -> Iterator[Message]:
    """The calls that name a file such as `.env`, and their results."""
    calls = set()
    for block in blocks:
        if block["type"] == "tool_use":
            named = (block["input"].get(key) for key in ("file_path", "path", "glob", "command"))
            paths = _PATH.findall(" ".join(text for text in named if isinstance(text, str)))
            if any(
                is_secret_file(path[-200:].rstrip("*")) for path in paths if path not in _NO_FILE
            ):
                calls.add(block["id"])
                yield block
        elif block["type"] == "tool_result" and block["tool_use_id"] in calls:
            yield block


def _without_opaque(history: Iterable[Message]) -> list[Message]:
    def legible(blocks: list[Message]) -> list[Message]:
        kept: list[Message] = []
        for block in blocks:
            if block["type"] in _MEDIA:
                kept.append({"type": "text", "text": f"[{block['type']}]"})
            elif isinstance(block.get("content"), list) and block["type"] == "tool_result":
                kept.append(block | {"content": legible(block["content"])})
            elif block["type"] not in _THOUGHTS:
                kept.append(dict(block))
        return kept

    messages = (message | {"content": legible(message["content"])} for message in history)
    return [message for message in messages if message["content"]]
