"""The simple commands of a shell command, found without running it.

The grammar groups lists, pipelines and their redirects unreliably, so each run of statements is
flattened back into commands and operators, and the grouping is worked out from their order.
"""

import codecs
import functools
import re
from collections.abc import Iterable, Iterator

import msgspec
import tree_sitter_bash
from msgspec.structs import replace
from tree_sitter import Language, Node, Parser

from replaybox.core.patterns import regex
from replaybox.shell.words import GitCall, move, names, peel, split, split_git

__all__ = ["GitCall", "Part", "Script", "git_call", "parse"]


class Part(msgspec.Struct, frozen=True, kw_only=True):
    """One simple command. `argv` is empty for a bare redirect or assignment."""

    argv: tuple[str, ...]
    literal: bool = True  # False when a word or redirect expands; it then keeps its source text
    writes: tuple[str, ...] = ()
    cwd: str | None = ""  # relative to the start, or absolute; None when unknown
    piped_in: bool = False
    piped_out: bool = False
    captured: bool = False
    span: tuple[int, int] = (0, 0)  # inside `bash -c`, that of the whole call
    expanding: frozenset[str] = frozenset()  # the words of `argv` and `writes` that expand
    fed: bool = False  # xargs adds words to `argv`

    @property
    def program(self) -> str:
        return self.argv[0].rpartition("/")[2] if self.argv else ""


class Script(msgspec.Struct, frozen=True):
    parts: tuple[Part, ...]
    understood: bool  # when False, `parts` may be incomplete or wrong
    sequential: bool  # only plain commands joined by &&, ; or newlines


def git_call(part: Part) -> GitCall | None:
    return split_git(part.argv[1:]) if part.program == "git" else None


def parse(command: str) -> Script:
    # Long commands are heredocs, which seldom repeat and would fill the cache with their text.
    return _cached(command) if len(command) <= 8192 else _latest(command)


def _parse(command: str) -> Script:
    reader = _Reader(command.encode(errors="replace"))
    root = Parser(_BASH).parse(reader.source).root_node
    try:
        reader.statements(root.children, _Place(""))
    except RecursionError:
        reader.understood = False
    understood = reader.understood and not root.has_error
    parts = sorted(reader.parts, key=lambda part: part.span[0])
    if not command.isascii():
        characters, done, count = {}, 0, 0
        for offset in sorted({offset for part in parts for offset in part.span}):
            count += len(reader.source[done:offset].decode(errors="replace"))
            characters[offset], done = count, offset
        parts = [replace(p, span=(characters[p.span[0]], characters[p.span[1]])) for p in parts]
    return Script(tuple(parts), understood, understood and reader.sequential)


_cached = functools.lru_cache(maxsize=2048)(_parse)
_latest = functools.lru_cache(maxsize=2)(_parse)

_BASH = Language(tree_sitter_bash.language())
_GROUPINGS = names("list pipeline redirected_statement negated_command")
_OPERATORS = names("&& || | |& ; &")
_SIMPLE = names("command declaration_command unset_command")
_SUBSTITUTIONS = names("command_substitution process_substitution")
_LOOPS = names("for_statement c_style_for_statement while_statement")
_BLOCKS = _LOOPS | names(
    "subshell compound_statement if_statement elif_clause else_clause case_statement case_item "
    "do_group function_definition"
)
_KEYWORDS = names("{ } do done then else elif fi esac if for while until case coproc function !")
_SHELLS = names("bash sh zsh dash")
_NOT_FILES = regex(r"/dev/(null|stdout|stderr|tty|fd/\d+)")
_EXPANDS = regex(r"[*?`]|\$.|\[.+\]|\{.*(,|\.\.).*\}|^~")
_ESCAPE = regex(r"\\(.)", re.DOTALL)
_QUOTED_ESCAPE = regex(r'\\([$`"\\])|\\\n')


class _Place(msgspec.Struct):
    """The state of one shell process."""

    cwd: str | None
    captured: bool = False
    piped_in: bool = False
    piped_out: bool = False


class _Item(msgspec.Struct):
    node: Node
    words: list[Node] = msgspec.field(default_factory=list)
    redirects: list[Node] = msgspec.field(default_factory=list)
    inner: list[Node] = msgspec.field(default_factory=list)  # may hold substitutions
    before: str = ""  # the operators on either side
    after: str = ""
    end: int = 0


class _Reader:
    def __init__(self, source: bytes) -> None:
        self.source = source
        self.parts: list[Part] = []
        self.understood = True
        self.sequential = True

    def text(self, node: Node) -> str:
        return self.source[node.start_byte : node.end_byte].decode(errors="replace")

    def statements(self, nodes: Iterable[Node], place: _Place) -> None:
        items: list[_Item] = []
        self.flatten(nodes, items)
        list_cwd = place.cwd
        for item in items:
            piped_in, piped_out = item.before in ("|", "|&"), item.after in ("|", "|&")
            if item.after not in ("", ";", "&&"):
                self.sequential = False
            here = _Place(
                place.cwd, place.captured, piped_in or place.piped_in, piped_out or place.piped_out
            )
            for node in (*item.inner, *item.words, *item.redirects):
                self.substitutions(node, here.cwd)
            if item.node.type in _BLOCKS:
                self.block(item, here)
            else:
                self.simple(item, here)
            if here.cwd != place.cwd and not (piped_in or piped_out):
                place.cwd = None if item.before == "||" else here.cwd
            if item.after == "&":
                place.cwd = list_cwd
            elif item.after in ("", ";"):
                list_cwd = place.cwd

    def flatten(self, nodes: Iterable[Node], items: list[_Item]) -> None:
        # A chain of && nests as deep as it is long, hence a stack of its own.
        pending = list(nodes)[::-1]
        while pending:
            node = pending.pop()
            if node.type in _GROUPINGS:
                if node.children[0].type.endswith("_redirect"):
                    items.append(_Item(node, before=items[-1].after if items else ""))
                pending.extend(reversed(node.children))
            elif node.type in _OPERATORS:
                if items:
                    items[-1].after = node.type
            elif node.type.endswith("_redirect") and items:
                pending.extend(reversed(self.redirect(node, items[-1])))
            elif node.is_named and node.type != "comment":
                item = _Item(node, before=items[-1].after if items else "", end=node.end_byte)
                items.append(item)
                if node.type not in _SIMPLE:
                    item.inner += [] if node.type in _BLOCKS else [node]
                    continue
                for child in node.children:
                    if child.type.endswith("_redirect"):
                        self.redirect(child, item)
                    elif child.type == "variable_assignment" and not item.words:
                        item.inner.append(child)
                    else:
                        item.words.append(child)

    def redirect(self, node: Node, item: _Item) -> list[Node]:
        """Attach a redirect to its command. Returns the statements that a heredoc swallowed."""
        item.end = max(item.end, node.end_byte)
        if node.type == "file_redirect":
            item.redirects.append(node)
            item.words += node.children_by_field_name("destination")[1:]
            return []
        if node.type != "heredoc_redirect":
            item.inner.append(node)
            return []
        rest, quoted = [], False
        for index, child in enumerate(node.children):
            role = node.field_name_for_child(index)
            if child.type == "heredoc_start":
                quoted = any(mark in self.text(child) for mark in "'\"\\")
                self.understood &= not re.search(r"[;|&<>]", self.text(child))
            elif child.type == "heredoc_body" and not quoted:
                item.inner.append(child)
                self.check_hidden(child)
            elif role == "argument":
                item.words.append(child)
            elif role in ("redirect", "operator", "right") or child.type == "pipeline":
                rest.append(child)
        return rest

    def check_hidden(self, node: Node) -> None:
        """Notice substitutions that the grammar took for plain text."""
        seen = [self.text(found) for found in _outermost(node)]
        opener = re.compile(r"`|\$\((?!\()")
        counts = [len(opener.findall(_ESCAPE.sub("", text))) for text in (self.text(node), *seen)]
        self.understood &= counts[0] == sum(counts[1:])

    def substitutions(self, node: Node, cwd: str | None) -> None:
        for found in _outermost(node):
            self.sequential = False
            if found.children[0].type == "`" and "`" in self.text(found)[1:-1]:
                self.understood = False
            if found.child_by_field_name("redirect") is None:
                self.statements(found.children, _Place(cwd, captured=True))
            else:  # $(<file) reads; any other bare redirect is too rare to model
                self.understood &= ">" not in self.text(found)

    def block(self, item: _Item, place: _Place) -> None:
        self.sequential = False
        kind, start, first = item.node.type, place.cwd, len(self.parts)
        if kind == "function_definition":
            place.cwd = None
        self.statements(item.node.children, place)
        if kind == "function_definition":
            moves = any(part.program in ("cd", "pushd") for part in self.parts[first:])
            place.cwd = None if moves else start
        elif kind == "subshell":
            place.cwd = start
        elif place.cwd != start and kind not in ("compound_statement", "do_group"):
            place.cwd = None
            if kind in _LOOPS:  # the second round starts somewhere else
                self.parts[first:] = [replace(part, cwd=None) for part in self.parts[first:]]
        if item.redirects:
            self.simple(item, _Place(start, place.captured))

    def simple(self, item: _Item, place: _Place) -> None:
        expanding: set[str] = set()

        def word(node: Node) -> str:
            value = self.unquote(node)
            if value is None:
                expanding.add(value := self.text(node))
            return value

        words = [word(node) for node in item.words]
        for left, right in zip(item.words, item.words[1:], strict=False):
            # The grammar splits a word at a continuation, and joins a line that starts with "\".
            gap = self.source[left.end_byte : right.start_byte]
            if gap in (b"", b"\\\n") or self.text(right).startswith("\n"):
                self.understood = False
            if not gap.strip() and b"\n" in gap:
                self.understood = False
        writes = [word(node) for node in self.targets(item.redirects)]
        peeled = peel(words)
        argv = peeled.argv
        if argv and argv[0] in _KEYWORDS:
            self.understood = False
        if item.node.type == "test_command":
            argv = ("test", self.text(item.node))
            expanding.add(argv[1])
        elif not (argv or writes or item.node.type.startswith("variable_assignment")):
            return
        if peeled.placeholder:
            expanding.update(arg for arg in argv if peeled.placeholder in arg)
        cwd = place.cwd
        for directory in peeled.directories:
            cwd = None if directory in expanding else move(cwd, directory)
        part = Part(
            argv=argv,
            literal=not (peeled.fed or expanding.intersection((*argv, *writes))),
            writes=tuple(w for w in (*writes, *peeled.writes) if not _NOT_FILES.fullmatch(w)),
            cwd=cwd,
            piped_in=place.piped_in,
            piped_out=place.piped_out,
            captured=place.captured,
            span=(item.node.start_byte, item.end),
            expanding=frozenset(expanding),
            fed=peeled.fed,
        )
        if not self.nested(part):
            self.parts.append(part)
        if part.program in ("cd", "pushd", "popd"):
            to = split(argv[1:]).operands
            plain = part.literal and len(to) == 1 and to[0] != "-" and part.program != "popd"
            place.cwd = move(place.cwd, to[0]) if plain else None

    def nested(self, call: Part) -> bool:
        """Put the parts of a literal `bash -c` script in the place of that call."""
        if call.program not in _SHELLS:
            return False
        given = split(call.argv[1:], "-o -O", clusters=True, stop=True)
        if not (given.has("-c") and given.operands) or given.operands[0] in call.expanding:
            return False
        script = parse(given.operands[0])
        self.understood &= script.understood
        self.sequential = False  # its parts cannot be cut out of the outer text
        if call.writes:
            self.parts.append(replace(call, argv=()))
        self.parts += [
            replace(
                part,
                cwd=None if part.cwd is None else move(call.cwd, part.cwd),
                piped_in=part.piped_in or call.piped_in,
                piped_out=part.piped_out or call.piped_out,
                captured=part.captured or call.captured,
                span=call.span,
            )
            for part in script.parts
        ]
        return True

    def targets(self, redirects: list[Node]) -> Iterator[Node]:
        for node in redirects:
            operator = next((child.type for child in node.children if not child.is_named), "")
            target = node.child_by_field_name("destination")
            if target is None or ">" not in operator or target.type == "process_substitution":
                continue
            if not (operator == ">&" and re.fullmatch(r"\d*-?", self.text(target))):
                yield target

    def unquote(self, node: Node) -> str | None:
        """The value of a word, or None when the shell would expand it."""
        text = self.text(node)
        match node.type:
            case "raw_string":
                return text[1:-1]
            case "string" if all(c.type == "string_content" for c in node.named_children):
                return _QUOTED_ESCAPE.sub(lambda found: found[1] or "", text[1:-1])
            case "ansi_c_string" if re.fullmatch(r"(?:[ -\[\]-~]|\\[ntr\\'\"])*", text):
                return codecs.decode(text[2:-1], "unicode_escape")
            case "command_name" | "concatenation" | "variable_assignment":
                values = [self.unquote(child) for child in node.children]
                bare = "".join(self.text(c) if c.type == "word" else "x" for c in node.children)
                if None in values or _EXPANDS.search(_ESCAPE.sub("x", bare)):
                    return None
                return "".join(value or "" for value in values)
            case "word" | "number" | "variable_name" if not node.children:
                return None if _EXPANDS.search(_ESCAPE.sub("x", text)) else _ESCAPE.sub(r"\1", text)
            case "expansion":
                self.check_hidden(node)
        return None if node.is_named else text


def _outermost(node: Node) -> Iterator[Node]:
    """The substitutions in a node that lie in no other."""
    pending = [node]
    while pending:
        node = pending.pop()
        if node.type in _SUBSTITUTIONS:
            yield node
        else:
            pending.extend(reversed(node.named_children))
