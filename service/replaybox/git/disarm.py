"""Disable what a recovered git directory would run on the user's machine.

Names are compared without regard to case, since the tree may be unpacked on macOS or Windows.
"""

import io
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator

from dulwich.config import ConfigFile
from msgspec.structs import replace

from replaybox.core.objects import text_of
from replaybox.core.patterns import regex
from replaybox.core.tree import Content, Entry, Tree

_ANY = ".*"
_URL = r"(?!-)(?:(?:https?|ssh|git|file)://(?!-).*|(?!.*(?:::|://)).*)"
# Harmless settings, as patterns for the key and the value. Everything else is taken out.
_HARMLESS = [
    (regex(key, re.VERBOSE | re.IGNORECASE), regex(value, re.DOTALL))
    for key, value in {
        r"""core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks
            |precomposeunicode|autocrlf|eol|safecrlf|quotepath|sparsecheckout(cone)?|abbrev
            |longpaths|whitespace|compression|commentchar|untrackedcache|sharedrepository
            |preloadindex|fscache|trustctime|excludesfile)""": _ANY,
        r"extensions\.(objectformat|worktreeconfig|refstorage|relativeworktrees)": _ANY,
        r"(user|author|committer)\.(name|email|signingkey|useconfigonly)": _ANY,
        r"(color|advice|status|log|column|index|pack|feature|rerere|grep)\..+": _ANY,
        r"gc\.(auto|autodetach|pruneexpire|reflogexpire(unreachable)?)|maintenance\.auto": _ANY,
        r"init\.defaultbranch|(commit|tag)\.(gpgsign|verbose|cleanup|sort)|gpg\.format": _ANY,
        r"pull\.(rebase|ff)|push\.(default|autosetupremote|followtags)|fetch\.prune(tags)?": _ANY,
        r"merge\.(ff|conflictstyle|log)|rebase\.(autostash|autosquash|updaterefs)": _ANY,
        r"diff\.(algorithm|renames|colormoved|noprefix|context)": _ANY,
        r"lfs\.repositoryformatversion|branch\.(sort|autosetupmerge|autosetuprebase)": _ANY,
        r"remote\..+\.(fetch|push|mirror|prune|tagopt|gh-resolved)": _ANY,
        r"remote\..+\.(promisor|partialclonefilter)": _ANY,
        r"branch\..+\.(merge|rebase|description|(vscode|gh)-merge-base)": _ANY,
        r"submodule\.(.+\.)?(active|branch|ignore|shallow)": _ANY,
        r"submodule\..+\.update": "checkout|rebase|merge|none",
        r"remote\.(.+\.(push)?url|pushdefault)|branch\..+\.(push)?remote|submodule\..+\.url": _URL,
        # Other commands take a program as an argument, as in `rebase -x`.
        r"alias\.[^.]+": r"(?!.*--ou)(status|log|diff|show|add|commit|branch|checkout)( .*)?",
    }.items()
]
_EXEC_LINE = regex(rb"^[ \t\r]*(?:exec|x)[ \t\r].*\n?", re.MULTILINE)
_STRATEGIES = (b"ort", b"recursive", b"resolve", b"octopus", b"ours", b"subtree")
_MAX_LINKS = 40  # as many as Linux follows


def disarm(tree: Tree, content: Content) -> tuple[Tree, list[dict[str, str]]]:
    """The tree made safe to run git in, and a `path` and `what` for each thing disabled."""
    work = _Work(tree, content)
    for folder in work.git_directories():
        for hooks in work.named(folder, "hooks"):
            work.hooks(hooks)
        for path in (*work.named(folder, "config"), *work.named(folder, "config.worktree")):
            work.config(path)
        for state in (*work.named(folder, "rebase-merge"), *work.named(folder, "sequencer")):
            work.rebase(state)
    return (work.result if work.disabled else tree), work.disabled


def _fold(path: str) -> str:
    """A path as the most lenient filesystem compares it."""
    if not path.isascii():
        path = unicodedata.normalize("NFD", path)
        path = "".join(c for c in path if unicodedata.category(c) != "Cf")
    return path.casefold()


class _Work:
    def __init__(self, tree: Tree, content: Content) -> None:
        self.tree, self.content = tree, content
        self.result = dict(tree)
        self.disabled: list[dict[str, str]] = []
        # By folded path, so that folders which differ only in case count as one.
        self.children: dict[str, list[str]] = defaultdict(list)
        self.spellings: dict[str, list[str]] = defaultdict(list)
        for path in tree:
            folded = _fold(path)
            self.spellings[folded].append(path)
            self.children[folded.rpartition("/")[0]].append(path)

    def named(self, folder: str, name: str) -> list[str]:
        return self.spellings.get(_fold(posixpath.join(folder, name)), [])

    def resolve(self, path: str) -> str | None:
        """Where a path leads through symlinks, or None if that is out of the tree."""
        pending, done, links = path.split("/")[::-1], "", 0
        while pending:
            name = pending.pop()
            if name == "..":
                if not done:
                    return None
                done = posixpath.dirname(done)
            elif name not in ("", "."):
                here = posixpath.join(done, name)
                here = here if here in self.tree else next(iter(self.named(done, name)), here)
                entry = self.tree.get(here)
                if entry is None or entry.kind != "link":
                    done = here
                elif entry.target.startswith("/") or (links := links + 1) > _MAX_LINKS:
                    return None
                else:
                    pending += entry.target.split("/")[::-1]
        return done

    def read(self, path: str) -> bytes | None:
        entry = self.tree.get(self.resolve(path) or "")
        return self.content.get(entry.digest) if entry and entry.kind == "file" else None

    def pointer(self, path: str) -> str:
        text = text_of(self.read(path) or b"")
        return text.removeprefix("gitdir: ").rstrip("\r\n")

    def git_directories(self) -> list[str]:
        # Git wants a HEAD wherever a .git file or symlink points, so the shape finds those too.
        found = set()
        for folder in self.children:
            commons = self.named(folder, "commondir")
            shaped = self.named(folder, "head") and (commons or self.named(folder, "objects"))
            if shaped or posixpath.basename(folder) == ".git":
                found.add(folder)
                for path in commons:
                    found.update(self.common_directories(path))
        return sorted(found)

    def common_directories(self, path: str) -> Iterator[str]:
        target = self.pointer(path)
        choices = [posixpath.join(posixpath.dirname(path), target)]
        if target.startswith("/") or self.resolve(choices[0]) is None:
            # Where the tree will be unpacked is not known, so any tail may lie in it.
            names = target.split("/")
            choices = ["/".join(names[start:]) for start in range(len(names) + 1)]
        for choice in choices:
            if (folder := self.resolve(choice)) is not None and self.named(folder, "objects"):
                yield _fold(folder)

    def set_aside(self, path: str, what: list[str], safe: bytes | None = None) -> None:
        """Rename an entry, and put the `safe` bytes in its place."""
        aside, number = f"{path}.disabled", 1
        while self.named("", aside):
            aside = f"{path}.{(number := number + 1)}.disabled"
        self.spellings[_fold(aside)].append(aside)
        self.result[aside] = old = self.result.pop(path)
        if safe is not None:
            entry = old if old.kind == "file" else Entry("file", 0o644, old.mtime_ns)
            self.result[path] = replace(entry, size=len(safe), digest=self.content.put(safe))
        self.disabled += [{"path": path, "what": one} for one in what]

    def hooks(self, folder: str) -> None:
        if self.tree[folder].kind == "link":
            # What it points to is the project's own files, which stay as they are.
            self.set_aside(folder, ["link to a hooks folder"])
        for path in sorted(self.children.get(_fold(folder), ())):
            inert = path.endswith((".sample", ".disabled")) or self.tree[path].kind == "dir"
            if not inert and path in self.result:
                self.set_aside(path, ["hook"])

    def config(self, path: str) -> None:
        if self.tree[path].kind == "dir":
            return
        data = self.read(path)
        if data is None:
            self.set_aside(path, ["config that links out of the project"])
            return
        try:
            parsed = ConfigFile.from_file(io.BytesIO(data), expand_includes=False)
        except (ValueError, IndexError):
            self.set_aside(path, ["config that cannot be parsed"])
            return
        kept, removed = [], []
        for section in parsed.sections():
            lines = []
            for name, value in parsed.items(section):
                key = b".".join((*section, name)).decode(errors="replace")
                if self.harmless(path, key, text_of(value)):
                    lines.append(b"\t%s = %s\n" % (name, _quote(value)))
                else:
                    # A subsection can be a URL with a password in it.
                    removed.append("setting " + re.sub(r"//.*@", "//", key))
            if lines:
                kept += [b"[%s]\n" % b" ".join((section[0], *map(_quote, section[1:]))), *lines]
        # Here git might read other settings than the parser did; a rewritten file leaves no doubt.
        if not removed and re.search(rb"\\\r?\n|\r(?!\n)|[\0\v\f]", data):
            removed.append("config with continued lines or control characters")
        if removed:
            self.set_aside(path, list(dict.fromkeys(removed)), b"".join(kept))

    def harmless(self, path: str, key: str, value: str) -> bool:
        if key.lower() == "core.worktree":
            # Every submodule has one, which names the folder whose .git file points back.
            folder = posixpath.dirname(path)
            work = None if value.startswith("/") else self.resolve(posixpath.join(folder, value))
            back = "" if work is None else self.pointer(posixpath.join(work, ".git"))
            return bool(back) and self.resolve(posixpath.join(work or "", back)) == folder
        return any(k.fullmatch(key) and v.fullmatch(value) for k, v in _HARMLESS)

    def rebase(self, folder: str) -> None:
        if self.tree[folder].kind == "link":
            self.set_aside(folder, ["link to the state of an unfinished rebase"])
        for path in (*self.named(folder, "git-rebase-todo"), *self.named(folder, "todo")):
            data = self.read(path)
            if data is None and self.tree[path].kind == "link":
                self.set_aside(path, ["rebase steps that link out of the project"])
            elif data and _EXEC_LINE.search(data):
                safe = _EXEC_LINE.sub(b"", data)
                self.set_aside(path, ["exec lines of an unfinished rebase"], safe)
        for path in self.named(folder, "strategy"):
            if (
                self.tree[path].kind != "dir"
                and (self.read(path) or b"").strip() not in _STRATEGIES
            ):
                self.set_aside(path, ["merge program of an unfinished rebase"])


def _quote(value: bytes) -> bytes:
    # dulwich's writer leaves ";" bare, where git would take the rest for a comment.
    return b'"%s"' % re.sub(rb'(["\\])', rb"\\\1", value).replace(b"\n", b"\\n")
