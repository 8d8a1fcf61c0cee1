"""Footprints of the tools whose arguments name what they write: coreutils, downloads and git."""

import posixpath
import re
from collections.abc import Callable, Sequence
from typing import Literal

from msgspec.structs import replace

from replaybox.core.patterns import regex
from replaybox.shell.places import Footprint, Site, suggestion
from replaybox.shell.programs import GIT_KEEPS_FILES
from replaybox.shell.readers import git_only_reads
from replaybox.shell.words import split, split_git

# None leaves the command to the general tables.
Tool = Callable[[Sequence[str], Site], Footprint | None]

_CHANGES_DATA = regex(
    r"\b(insert|update|delete|replace +into|create|drop|alter|vacuum|reindex|analyze|copy)\b"
    r"|\bpragma [\w.]+ *=|\.(import|read|restore)\b|\*$|^\*",
    re.IGNORECASE,
)


def _operands(valued: str = "", *, changes: bool = True, creates: bool = False) -> Tool:
    def tool(args: Sequence[str], site: Site) -> Footprint:
        paths = site.paths(split(args, valued, clusters=True).operands)
        return Footprint(paths if changes else (), creates=paths if creates else ())

    return tool


def _chmod(args: Sequence[str], site: Site) -> Footprint:
    words = [word for word in args if not re.fullmatch(r"-[Rfv]+|--.*", word)]
    return Footprint(site.paths(words[1:]), about="mode")


def _line_endings(args: Sequence[str], site: Site) -> Footprint:
    given = split(args, "-c --convmode")
    # With -n, each second file gets the text of the one before.
    about: Literal["text", "encoding"] = "text" if given.has("-n --newfile") else "encoding"
    return Footprint(site.paths(given.operands), about=about)


def _copy(args: Sequence[str], site: Site, *, moves: bool = False) -> Footprint:
    valued = "-t --target-directory -m -S --exclude --include"
    given = split(args, valued, clusters=True)
    words = [*given.operands, *given.values("-t --target-directory")]
    if len(words) < 2:
        return Footprint(site.paths(map(posixpath.basename, words)))
    *sources, target = words
    inside = site.paths(posixpath.join(target, posixpath.basename(word)) for word in sources)
    gone = site.paths(sources) if moves else ()
    if len(sources) > 1 or given.has("-t --target-directory") or re.search(r"(^|/)\.*$", target):
        return Footprint((*gone, *inside), creates=inside)
    return Footprint((*gone, site.path(target)), creates=(site.path(target),))


def _sync(args: Sequence[str], site: Site) -> Footprint:
    target = split(args, "-e --exclude --include").operands[-1:]
    return Footprint(site.paths(word for word in target if ":" not in word))


def _sed(args: Sequence[str], site: Site) -> Footprint:
    # BSD sed takes the backup suffix as a word of its own.
    words = [
        "-i" if re.fullmatch(r"-i\W.*", word) else word
        for before, word in zip(["", *args], args, strict=False)
        if not (before == "-i" and re.fullmatch(r"(\.\w+)?", word))
    ]
    given = split(words, "-e -f --expression --file", clusters=True)
    scripts = given.values("-e -f --expression --file")
    files = given.operands if scripts else given.operands[1:]
    written = re.findall(r"(?:^|[;/\d$\s])[wW] +(\S+)$", "\n".join(scripts or given.operands[:1]))
    return Footprint(site.paths([*(files if given.has("-i -I --in-place") else ()), *written]))


def _perl(args: Sequence[str], site: Site) -> Footprint | None:
    if not any(re.match(r"-[0-9plnaw]*i", word) for word in args):
        return None
    words = ["-e" if re.fullmatch(r"-[0-9plnaw]*[eE]", word) else word for word in args]
    given = split(words, "-e")
    return Footprint(site.paths(given.operands[0 if given.has("-e") else 1 :]))


def _patch(args: Sequence[str], site: Site) -> Footprint:
    given = split(args, "-p -i -d -o --input --directory", clusters=True)
    site = site.enter(*given.values("-d --directory"))
    files = given.values("-o") or given.operands[:1] or ["."]
    return Footprint(() if given.has("--dry-run") else site.paths(files))


def _tar(args: Sequence[str], site: Site) -> Footprint:
    words = [f"-{args[0]}", *args[1:]] if args and args[0][:1] != "-" else args
    given = split(words, "-f -C --file --directory --exclude", clusters=True)
    if given.has("-x --extract") and not given.has("-O --to-stdout"):
        return Footprint((site.enter(*given.values("-C --directory")).cwd,))
    archive = site.paths(given.values("-f --file")) if given.has("-c -r -u --create") else ()
    return Footprint(archive, creates=archive)


def _gzip(args: Sequence[str], site: Site) -> Footprint:
    given = split(args, clusters=True)
    files = () if given.has("-c -t -l --stdout") else given.operands
    stems = [re.sub(r"\.(gz|xz|bz2)$", "", word) for word in files]
    return Footprint(site.paths(s + end for s in stems for end in ("", ".gz", ".xz", ".bz2")))


def _download(files: Sequence[str], urls: Sequence[str], plain: bool, site: Site) -> Footprint:
    paths = site.paths(files)
    again = plain and len(paths) == len(urls) == 1 and re.match(r"https?://", urls[0])
    restores = suggestion(["curl", "-fL", "-o", files[0], urls[0]]) if again else ""
    return Footprint(paths, creates=paths, restores=restores)


def _remote_names(urls: Sequence[str]) -> list[str]:
    return [re.split(r"[?#]", url)[0].rpartition("/")[2] for url in urls]


def _curl(args: Sequence[str], site: Site) -> Footprint:
    sends = "-X --request -d --data --data-raw --data-binary --json -F --form -T -H --header -u -b"
    writes = "-c --cookie-jar -D --dump-header"
    valued = f"{sends} {writes} -o --output --output-dir -A -e -m -w -x --max-time --retry --user"
    given = split(args, valued, clusters=True)
    files = given.values("-o --output")
    files += _remote_names(given.operands) if given.has("-O --remote-name") else []
    files = [posixpath.join(*given.values("--output-dir"), f) for f in files if f != "-"]
    plain = not given.has(f"{sends} --user")
    return _download(files + given.values(writes), given.operands, plain, site)


def _wget(args: Sequence[str], site: Site) -> Footprint:
    given = split(args, "-O --output-document -P --directory-prefix -T -t --header", clusters=True)
    folder = given.values("-P --directory-prefix")
    files = given.values("-O --output-document") or [
        posixpath.join(*folder, name or "index.html") for name in _remote_names(given.operands)
    ]
    plain = not any(re.search("post|header|user|pass|method", name) for name, _ in given.options)
    return _download([] if given.has("--spider") else files, given.operands, plain, site)


def _clone(args: Sequence[str], site: Site, again: Sequence[str]) -> Footprint:
    valued = "-b --branch --depth -o --origin -c --config --filter --reference -j --name"
    operands = split(args, valued).operands
    if not operands:
        return Footprint()
    name = re.split(r"[/:]", operands[0].rstrip("/"))[-1].removesuffix(".git")
    folder = site.paths(operands[1:2] or [name])
    plain = again and re.match(r"https://|git@|[\w-]+/[\w.-]+$", operands[0])
    restores = suggestion([*again, *operands[:2]]) if plain else ""
    return Footprint(folder, creates=folder, restores=restores)


def _gh(args: Sequence[str], site: Site) -> Footprint | None:
    clones = tuple(args[:2]) == ("repo", "clone")
    own = args[2 : args.index("--") if "--" in args else None]
    return _clone(own, site, ("gh", "repo", "clone")) if clones else None


def _git(args: Sequence[str], site: Site) -> Footprint:
    call = split_git(args)
    if call is None or call.subcommand in GIT_KEEPS_FILES or git_only_reads(call):
        return Footprint()
    site = site.enter(call.directory)
    valued = "-b -B -c -C -s --source -m --message -e --exclude --orphan"
    given = split(call.args, valued, clusters=True)
    operands = given.operands
    first = operands[0] if operands else ""
    after_dashes = call.args[call.args.index("--") + 1 :] if "--" in call.args else ()

    def named(pathspecs: Sequence[str]) -> Footprint:
        magic = any(word.startswith(":") for word in pathspecs)
        return Footprint((site.project,) if magic or not pathspecs else site.paths(pathspecs))

    match call.subcommand:
        case "clone":
            return _clone(call.args, site, ("git", "clone"))
        case "mv":
            return _copy(call.args, site, moves=True)
        case "rm":
            return Footprint() if given.has("--cached") else named(operands)
        case "clean":
            return named(operands or ["."])
        case "restore":
            index_only = given.has("-S --staged") and not given.has("-W --worktree")
            return Footprint() if index_only else named(operands)
        case "reset" if not given.has("--hard --merge --keep"):
            return Footprint()
        case "checkout" | "switch" if given.has("-b -B -c -C --orphan") and not operands:
            return (
                Footprint()
                if call.subcommand == "checkout" or "--orphan" not in args
                else named(())
            )
        case "checkout" | "stash" if after_dashes:
            return named(after_dashes)
        case "stash" if first in ("drop", "clear", "create", "store"):
            return Footprint()
        case "apply" if given.has("--check --cached --stat --numstat") and not given.has("--apply"):
            return Footprint()
        case "worktree":
            folders = site.paths(operands[1 : 3 if first == "move" else 2])
            return Footprint(folders, creates=folders if first == "add" else ())
        case "submodule" if first == "add":
            folder = _clone(call.args[call.args.index("add") + 1 :], site, ()).paths
            return Footprint((*folder, f"{site.project}/.gitmodules"), creates=folder)
        case "lfs" if first in ("track", "untrack"):
            return Footprint(site.paths([".gitattributes"]))
        case "bundle":
            return Footprint(site.paths(operands[1:2] if first == "create" else ()))
        case "archive" | "diff" | "log" | "show" | "format-patch":
            files = split(call.args, "-o --output").values("-o --output")
            return Footprint(site.paths(files))
    return named(())


def _unzip(args: Sequence[str], site: Site) -> Footprint:
    return Footprint(site.paths(split(args, "-d").values("-d") or ["."]))


def _first(args: Sequence[str], site: Site) -> Footprint:
    return Footprint(site.paths(split(args).operands[:1]))


def _database(args: Sequence[str], site: Site) -> Footprint:
    given = split(args, "-separator -newline -nullvalue -cmd -c -init")
    statements = " ".join([*given.values("-cmd -c"), *given.operands[1:]])
    outputs = site.paths(
        re.findall(r"(?:\.output|\.once|\.backup|\bTO) +'?([\w./-]+\.\w+)", statements)
    )
    # With no statement in its words, they come from its input.
    reads = given.has("-readonly") or (statements and not _CHANGES_DATA.search(statements))
    return Footprint((*(() if reads else site.paths(given.operands[:1])), *outputs))


def _last(args: Sequence[str], site: Site) -> Footprint:
    return Footprint(site.paths(split(args).operands[-1:]))


FILE_TOOLS: dict[str, Tool] = {
    **dict.fromkeys(("rm", "unlink", "trash", "rimraf"), _operands()),
    **dict.fromkeys(("dos2unix", "unix2dos"), _line_endings),
    **dict.fromkeys(("tee", "sponge"), _operands(creates=True)),
    "cp": _copy,
    **dict.fromkeys(("ln", "install"), lambda args, site: replace(_copy(args, site), about="all")),
    **dict.fromkeys(("rsync", "scp"), _sync),
    **dict.fromkeys(("sed", "gsed"), _sed),
    **dict.fromkeys(("gzip", "gunzip", "xz", "unxz", "bzip2", "bunzip2"), _gzip),
    **dict.fromkeys(("sqlite3", "duckdb"), _database),
    "zip": _first,
    **dict.fromkeys(("uniq", "xxd", "ffmpeg", "magick", "convert"), _last),
    "chmod": _chmod,
    "curl": _curl,
    "dd": lambda args, site: Footprint(site.paths(w[3:] for w in args if w.startswith("of="))),
    "gh": _gh,
    "git": _git,
    "mkdir": _operands("-m", changes=False, creates=True),
    "mv": lambda args, site: _copy(args, site, moves=True),
    "patch": _patch,
    "perl": _perl,
    "tar": _tar,
    "touch": _operands("-d -t -r", changes=False, creates=True),
    "truncate": _operands("-s -r"),
    "unzip": _unzip,
    "wget": _wget,
    "yq": lambda args, site: Footprint(site.paths(split(args).operands[1:])),
}
