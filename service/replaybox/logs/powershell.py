"""What a PowerShell command does to files, and the same command for Bash where there is one."""

import posixpath
import re
import shlex
from collections.abc import Callable, Sequence

from replaybox.core.patterns import regex
from replaybox.logs import events
from replaybox.logs.events import Effect, Value
from replaybox.logs.powershell_syntax import Call, Word, split_calls

_SCRIPT_CALL = regex(
    r"(?is)(?:(?:pwsh|powershell)\0(?:[^\0]*\0){0,6}?-file\0)?([^\0]+\.ps1(?:\0.*)?)$"
)
_ALIASES = {
    alias: name
    for name, aliases in {
        "move-item": "mv move mi",
        "copy-item": "cp copy cpi",
        "remove-item": "rm del erase rd ri rmdir",
        "rename-item": "ren rni",
        "new-item": "ni",
        "mkdir": "md",
        "set-location": "cd sl chdir pushd push-location",
        "pop-location": "popd",
        "set-content": "sc",
        "add-content": "ac",
        "clear-content": "clc",
        "tee-object": "tee",
        "invoke-webrequest": "iwr irm invoke-restmethod",
        "get-childitem": "ls dir gci gi get-item",
        "get-content": "cat type gc",
        "write-output": "echo write write-host",
        "invoke-expression": "iex",
    }.items()
    for alias in aliases.split()
}
_READS = regex(
    r"(?:get|test|select|where|sort|measure|format|write|convertto|convertfrom|resolve|split|join"
    r"|compare|group|foreach|wait|stop|import|read|pop)-\w+|out-(?:null|string|host)|start-sleep"
    r"|new-(?:object|guid|timespan)|add-(?:type|member)|set-(?:strictmode|variable|executionpolicy)"
    r"|if|else|elseif|foreach|for|while|do|switch|try|catch|finally|function|param|return|exit"
    r"|throw|break|continue|select|where|sort|measure|sls|ft|fl|pwd|sleep|cls|kill|ps|gcm|findstr"
    r"|[%?]|[^a-z.\\/].*|\.[a-z]+|",
    re.DOTALL,
)
_WRITERS = ("set-content", "add-content", "out-file", "tee-object", "clear-content", "export-csv")
_ITEM_CALLS = ("move-item", "copy-item", "remove-item", "rename-item", "new-item", "mkdir")
_SWITCHES = (
    "force recurse whatif confirm verbose passthru nonewline append noclobber file directory"
)
_VALUED = (
    "path literalpath filepath destination destinationpath newname name itemtype type value "
    "erroraction ea encoding outfile filter include exclude inputobject"
)
_SAME = {"literalpath": "path", "filepath": "path", "type": "itemtype", "ea": "erroraction"}
_PLAIN = frozenset(
    "path destination newname name itemtype value erroraction force recurse confirm verbose".split()
)
_DOTNET_WRITE = regex(
    r"\[(?:system\.)?io\.(?:file|directory)\]::(?:write|append|delete|move|copy|replace|create)"
    r"|\.(?:save|delete|moveto|copyto)\(|streamwriter",
    re.I,
)
_ASSIGNS = regex(r"\$[\w:]+(=.*)?", re.DOTALL)


class Reading(Value, frozen=True):
    effects: tuple[Effect, ...]
    script: str = ""  # for Bash, if it runs a program and Bash can do all the rest
    filtered: bool = False  # the script prints something else than the command did


def read_command(command: str, cwd: str, resolve: Callable[[str, str], str]) -> Reading:
    calls = split_calls(command)
    if calls is None:
        return Reading((events.MayChange(cwd, folder=True),))
    reader = _Reader(cwd, resolve)
    for call in calls:
        reader.take(call)
    if _DOTNET_WRITE.search(command):
        reader.doubt([w for call in calls for w in call.words if w.quoted], anything=True)
    runs = reader.runs and reader.translatable
    return Reading(tuple(reader.effects), reader.script if runs else "", reader.filtered)


class _Reader:
    def __init__(self, cwd: str, resolve: Callable[[str, str], str]) -> None:
        self.cwd, self._resolve = cwd, resolve
        self.effects: list[Effect] = []
        self.script, self.translatable, self.runs, self.filtered = "", True, False, False
        self._variables: dict[str, str] = {}
        self._left: list[str] = []
        self._listed: list[Word] = []  # what the last listing may feed to a later call

    def take(self, call: Call) -> None:
        words = [self._expand(word) for word in call.words]
        if call.writes:
            self.doubt([self._expand(word) for word in call.writes], exists=True)
        if call.words and (assigned := _ASSIGNS.fullmatch(call.words[0].text)):
            if assigned[1] or [word.text for word in words[1:2]] == ["="]:
                words = self._assign(call, words)
        if not words or (words[0].quoted and len(words) == 1) or not words[0].literal:
            self.filtered = True
            return
        name = words[0].text.lower()
        name = _ALIASES.get(name, name)
        literal = all(w.literal or w.text.lower() == "-confirm:$false" for w in words)
        sure = not call.nested and call.joint in (";", "&&") and literal
        if name.startswith("$"):
            self._run(call, words, sure=False)
        elif name == "set-location":
            self._enter(call, _bind(words[1:], "path").get("path", []))
        elif name == "pop-location" and self._left:
            self._enter(call, [Word(self._left.pop())])
        elif name in _ITEM_CALLS:
            self._item_call(call, name, words[1:], sure=sure)
        elif name in _WRITERS:
            self.doubt(_bind(words[1:], "path").get("path") or self._listed, exists=True)
        elif name == "invoke-webrequest":
            if saved := _bind(words[1:], "").get("outfile"):
                self.doubt(saved, exists=True)
        elif name == "get-childitem":
            self._list(_bind(words[1:], "path filter"))
        elif _READS.fullmatch(name) and not re.search(r"\.(exe|cmd|bat|ps1)$", name):
            self.filtered |= name != "out-null"
        elif words[0].quoted:  # an expression
            self.filtered = True
        elif name == "expand-archive":
            given = _bind(words[1:], "path destinationpath")
            self.doubt(given.get("destinationpath", [Word(".")]))
        else:
            self._run(call, words, sure=sure)

    def doubt(self, words: Sequence[Word], *, exists: bool = False, anything: bool = False) -> None:
        """`anything` says that the words are mere guesses at the files."""
        self.translatable = False
        paths = [word for word in words if word.text and "\n" not in word.text]
        if anything:
            paths = [w for w in paths if re.search(r"\.\w+$", w.text)] or [Word("$()", False)]
        for word in paths:
            if not word.literal and word.text.startswith(("$_", "$(")) and self._listed:
                listed, self._listed = self._listed, []
                self.doubt(listed)
                self._listed = listed
                continue
            if re.match(r"(?i)\$env:(?:te?mp|\w*appdata)\b|(?:env|variable|hk\w+):", word.text):
                continue
            text = word.text if word.literal else re.sub(r"\$\(.*\)|\$[\w:.]+", "*", word.text)
            text = text if word.literal else re.sub(r"^\*[\\/]", "*", text)
            wild = "*" in text or "?" in text
            made = exists and not wild
            self.effects.append(
                events.MayChange(self._place(text), folder=True, exists=made, wild=wild)
            )

    def _place(self, text: str) -> str:
        return self._resolve(text.replace("\\", "/"), self.cwd)

    def _expand(self, word: Word) -> Word:
        if word.literal:
            return word
        known = self._variables | {"$pwd": self.cwd}
        text = re.sub(r"\$\w+(?![\w.:\[])", lambda m: known.get(m[0].lower(), m[0]), word.text)
        return Word(text, "$" not in text, word.quoted, word.listed)

    def _assign(self, call: Call, words: list[Word]) -> list[Word]:
        """Remember a plain value, and return the call on the right, if there is one."""
        name, joined, value = call.words[0].text.partition("=")
        right = [Word(value, "$" not in value, True)] if value else words[1 if joined else 2 :]
        self._variables.pop(name.lower(), None)
        if len(right) == 1 and right[0].quoted:
            if right[0].literal and not call.nested:
                self._variables[name.lower()] = right[0].text
            if re.fullmatch(r"(?i)\$env:\w+", name):
                self._say(call, ["export", f"{name[5:]}={right[0].text}"])
            return []
        self.filtered = True
        return right

    def _enter(self, call: Call, words: Sequence[Word]) -> None:
        if words and words[0].literal:
            self._left.append(self.cwd)
            self.cwd = self._place(words[0].text)
            self._say(call, ["cd", self.cwd])
        else:
            self.doubt([Word(".")])

    def _list(self, given: dict[str, list[Word]]) -> None:
        self.filtered = True
        names = given.get("filter") or given.get("include")
        self._listed = given.get("path", [Word(".")])
        if names:
            self._listed = [
                Word(f"{folder.text}/*{name.text}", folder.literal and name.literal)
                for folder in self._listed
                for name in names
            ]

    def _item_call(self, call: Call, name: str, words: Sequence[Word], *, sure: bool) -> None:
        second = {"rename-item": "newname", "move-item": "destination", "copy-item": "destination"}
        given = _bind(words, f"path {second.get(name, '')}")
        if "whatif" in given:
            return
        piped = call.joint == "|" and "path" not in given
        paths, target = given.get("path", []), given.get(second.get(name, "name"), [])
        kind = "".join(word.text.lower() for word in given.get("itemtype", ()))
        is_folder = name == "mkdir" or kind.startswith("d")
        if name not in second and name != "remove-item":
            leaf = f"/{target[0].text}" if target else ""
            paths = [Word(w.text + leaf, w.literal) for w in paths or [Word(".")]]
        plain = sure and given.keys() <= _PLAIN and (is_folder or kind in ("", "file"))
        if not plain or not paths or (name == "rename-item" and not target):
            if not is_folder:
                sources = self._listed or [Word(".")] if piped else paths
                self.doubt([] if name == "copy-item" else sources)
                self.doubt(target if name in second else [], exists=not piped)
            return
        for word in paths:
            path = self._place(word.text)
            wild = "*" in word.text or "?" in word.text
            self.translatable &= not wild
            if name == "remove-item":
                self.effects.append(events.Remove(path, wild))
                self._say(call, ["rm", "-rf", path])
            elif name in second:
                self._transfer(call, name, path, target[0].text if target else ".", given)
            elif is_folder:
                self.effects.append(events.MakeFolder(path))
                self._say(call, ["mkdir", "-p", path])
            else:
                content = "".join(word.text for word in given.get("value", ()))
                self.effects.append(events.MakeFile(path, content, replaces="force" in given))
                self.translatable &= not content and "force" not in given
                self._say(call, ["touch", path])
        self.filtered |= name in ("new-item", "mkdir")

    def _transfer(
        self, call: Call, name: str, path: str, to: str, given: dict[str, list[Word]]
    ) -> None:
        renames, copies = name == "rename-item", name == "copy-item"
        if renames:
            to = posixpath.join(posixpath.dirname(path), re.split(r"[\\/]", to)[-1])
        wild, deep = "*" in path or "?" in path, not copies or "recurse" in given
        if to.endswith(("/", "\\")) or wild:
            self.effects.append(events.MakeFolder(self._place(to)))
        self.effects.append(events.Transfer(path, self._place(to), copies, not renames, wild, deep))
        program = (["cp", "-r"] if deep else ["cp"]) if copies else ["mv"]
        self._say(call, [*program, path, self._place(to)])

    def _run(self, call: Call, words: Sequence[Word], *, sure: bool) -> None:
        argv: list[str] = []
        for word in words:
            text = word.text if word.literal else "*"
            if re.fullmatch(r"[\w.:*@=\\/-]+", text):
                text = text.replace("\\", "/")
            if word.listed and argv:
                argv[-1] += f",{text}"
            else:
                argv.append(text)
        argv[0] = re.sub(r"(?i)^[a-z]:.*[\\/]|\.(exe|cmd)$", "", argv[0])
        # Nested shells and cmdlets mean nothing to Bash, but it can start PowerShell on a script.
        foreign = re.fullmatch(r"(?i)cmd|pwsh|powershell|[a-z]+-[a-z]+|.*\.(ps1|bat)", argv[0])
        script = _SCRIPT_CALL.match("\0".join(argv))
        self.runs = True
        self.translatable &= sure and (bool(script) or not foreign)
        self.effects.append(events.Unrun(shlex.join(argv), self.cwd))
        if foreign:
            self.effects += [events.MayChange(self._place(word)) for word in argv[1:] if word]
        self._say(call, ["pwsh", "-File", *script[1].split("\0")] if script else argv)

    def _say(self, call: Call, argv: Sequence[str]) -> None:
        self.translatable &= not call.nested
        joint = " && " if call.joint == "&&" else "; "
        self.script += (joint if self.script else "") + shlex.join(argv)


def _bind(words: Sequence[Word], positions: str) -> dict[str, list[Word]]:
    """The arguments by parameter. PowerShell takes any prefix of a parameter's name."""
    given: dict[str, list[Word]] = {}
    loose: list[list[Word]] = []
    last: list[Word] = []
    wants_value = False
    for word in words:
        if flag := None if word.quoted else re.fullmatch(r"-([A-Za-z]+)(?::(.*))?", word.text):
            typed, known = flag[1].lower(), f"{_SWITCHES} {_VALUED}".split()
            name = (
                typed if typed in known else next((k for k in known if k.startswith(typed)), typed)
            )
            last = given.setdefault(_SAME.get(name, name), [Word(flag[2])] if flag[2] else [])
            wants_value = name not in _SWITCHES.split() and not flag[2]
        elif wants_value or word.listed:
            last.append(word)
            wants_value = False
        else:
            loose.append(last := [word])
    free = [name for name in positions.split() if name not in given]
    return given | dict(zip([*free, "unexpected"], loose, strict=False))
