"""Which commands surely change nothing, and which only serve or watch."""

import re
from collections.abc import Callable, Sequence

from replaybox.core.patterns import regex
from replaybox.shell.syntax import Part, parse
from replaybox.shell.words import GitCall, among, names, split, split_git


def read_only(part: Part) -> bool:
    """Whether this part surely changes no file and no repository."""
    if part.writes:
        return False
    if not part.argv:
        return True
    if part.argv[0] in part.expanding:
        return False
    # An unknown word could be the very option or script that makes the program write.
    opaque = any(re.match(r"[\"']?[$`]", word) for word in part.argv if word in part.expanding)
    if (opaque or (part.fed and part.program in ("tee", "uniq"))) and part.program not in _READERS:
        return False
    return only_reads(part.argv)


def only_reads(argv: Sequence[str]) -> bool:
    """`read_only` for words that are known in full."""
    folder, _, program = argv[0].rpartition("/")
    if folder not in ("", "/bin", "/usr/bin", "/usr/local/bin", "/opt/homebrew/bin"):
        return False  # the project's own ./test is not the system's
    args = argv[1:]
    if program in _READERS or tuple(args) in (("--version",), ("--help",)):
        return True
    if program in _WRITING_OPTIONS:
        return not split(args, clusters=True).has(_WRITING_OPTIONS[program])
    return program in _BY_ARGUMENTS and _BY_ARGUMENTS[program](args)


_READERS = names("""
    : [ alias arch basename bat cat cd cksum cmp column comm cut date declare df diff dirname dirs
    du echo egrep exit expand export expr false fgrep fmt fold free getconf grep groups head
    hexdump hostname id jobs join jq local locale ls lscpu lsof md5 md5sum netstat nl nproc od
    paste pgrep popd printenv printf ps pushd pwd read readlink realpath return rev seq set
    sha1sum sha256sum sha512sum shasum shift shopt sleep ss stat strings sw_vers tac tail test tr
    true tty type uname unexpand unset uptime wait wc whereis which whoami zcat zgrep break continue
""")
_WRITING_OPTIONS = {
    "base64": "-o --output",
    "fd": "-x -X --exec --exec-batch",
    "file": "-C --compile",
    "iconv": "-o --output",
    "rg": "--pre",
    "sort": "-o --output --out --outp --outpu --compress-program",
    "tree": "-o -R",
    "yq": "-i --inplace --in-place -s --split-exp",
}
_FIND_ACTIONS = names("-delete -fprint -fprint0 -fprintf -fls")
FIND_RUNS = names("-exec -execdir -ok -okdir")


def find_commands(args: Sequence[str]) -> list[list[str]]:
    """What each -exec of a `find` runs."""
    commands: list[list[str]] = []
    running = False
    for word in args:
        if running:
            running = word not in (";", "+")
            commands[-1] += [word] if running else []
        elif word in FIND_RUNS:
            commands.append([])
            running = True
    return commands


def _find(args: Sequence[str]) -> bool:
    commands = find_commands(args)
    return _FIND_ACTIONS.isdisjoint(args) and all(c and only_reads(c) for c in commands)


_ADDRESS = r"(?:\d++(?:~\d+)?|\$|\+\d+|/(?:[^/\\]|\\.)*+/I?)"
_SED_STEP = regex(
    rf"[\s;]*+(?:{_ADDRESS}(?:,{_ADDRESS})?)?\s*+!?\s*+"
    r"(?:[pdqQnNPDlhHgGx={}]|[sy]([/|#,@:!])(?:(?:(?!\1)[^\\]|\\.)*+\1){2}[gpiI\d]*+)[\s;]*+"
)


def _sed(args: Sequence[str]) -> bool:
    given = split(args, "-e --expression", clusters=True)
    if not among(given, names("-n -e -E -r -s -u -z --quiet --expression --regexp-extended")):
        return False
    for script in given.values("-e --expression") or given.operands[:1]:
        done = 0
        while done < len(script):
            if not (step := _SED_STEP.match(script, done)):
                return False
            done = step.end()
    return True


# A string, or a regular expression where one can begin.
_AWK_TEXT = regex(r""""(?:[^"\\\n]|\\.)*"|(?:^|(?<=[~(,;{}!&|]))\s*/(?:[^/\\\n]|\\.)+/|#.*""")


def _awk(args: Sequence[str]) -> bool:
    given = split(args, "-F -v", clusters=True, stop=True)
    if not given.operands or not among(given, ("-F", "-v")):
        return False
    program = given.operands[0]
    program = _AWK_TEXT.sub('""', program)
    if re.search(r"system|getline|@", program):
        return False
    # Before the first print, > compares; after it, it may redirect.
    return not re.search(r">(?!=)|(?<!\|)\|(?!\|)", program.partition("print")[2])


_GIT_READERS = names("""
    annotate blame cat-file check-attr check-ignore check-ref-format cherry count-objects describe
    diff diff-files diff-index diff-tree for-each-ref grep help log ls-files ls-remote ls-tree
    merge-base name-rev range-diff rev-list rev-parse shortlog show show-branch show-ref status var
    verify-commit verify-tag version whatchanged
""")
# The first operands with which these only read; "-" stands for none.
_GIT_LISTS = {
    "lfs": names("ls-files status env version"),
    "notes": names("- list show"),
    "remote": names("- show get-url"),
    "stash": names("list show"),
    "submodule": names("- status summary"),
    "worktree": names("list"),
}
_REF_FILTERS = "--contains --no-contains --merged --no-merged --points-at --sort --format"
_REF_LISTING = names(f"{_REF_FILTERS} -l --list -i --color --no-color --column --no-column")
_BRANCH_LISTING = _REF_LISTING | names("-a -r -v --all --remotes --verbose --show-current")
_CONFIG_READING = names("""
    -l --list --get --get-all --get-regexp --global --local --system --worktree --show-origin
    --show-scope --name-only --bool --int --type -z -f --file
""")


def git_only_reads(call: GitCall) -> bool:
    given = split(call.args, f"{_REF_FILTERS} --file --type", clusters=True)
    first = given.operands[0] if given.operands else "-"
    match call.subcommand:
        case name if name in _GIT_READERS:
            return not given.has("--output --open-files-in-pager") and not (
                name == "grep" and given.has("-O")
            )
        case name if name in _GIT_LISTS:
            plain = name != "stash" or call.args[:1] == (first,)  # not `stash -m list`
            return plain and first in _GIT_LISTS[name]
        case "branch" | "tag":
            tags = _REF_LISTING | {"-n", *(f"-{digit}" for digit in range(10))}
            allowed = _BRANCH_LISTING if call.subcommand == "branch" else tags
            return among(given, allowed) and (not given.operands or given.has("-l --list"))
        case "config":
            asks = first == "get" or given.has("--get --get-all --get-regexp")
            shows = len(given.operands) <= 1 and first != "edit"
            return among(given, _CONFIG_READING) and (asks or shows)
        case "reflog":
            return {"expire", "delete", "drop", "write"}.isdisjoint(given.operands)
        case "symbolic-ref":
            return len(given.operands) == 1 and not given.has("-d --delete")
        case "fsck":
            return not given.has("--lost-found")
        case "hash-object":
            return not given.has("-w")
        case "clean":
            return split(call.args, "-e --exclude", clusters=True).has("-n --dry-run")
    return False


def _git(args: Sequence[str]) -> bool:
    call = split_git(args)
    if call is None:
        return True
    harmless = ("color.", "core.quotepath", "core.pager=cat", "safe.", "log.", "user.")
    return all(s.lower().startswith(harmless) for s in call.settings) and git_only_reads(call)


_BY_ARGUMENTS: dict[str, Callable[[Sequence[str]], bool]] = {
    "awk": _awk,
    "command": lambda args: bool(args) and args[0] in ("-v", "-V"),
    "env": lambda args: not args,
    "find": _find,
    "gawk": _awk,
    "git": _git,
    "gsed": _sed,
    "sed": _sed,
    "tar": lambda args: bool(args) and re.fullmatch(r"-?[zjJv]*t[zjJv]*f", args[0]) is not None,
    "tee": lambda args: set(split(args).operands) <= {"/dev/null", "/dev/stderr"},
    "uniq": lambda args: len(split(args, "-f -s -w").operands) <= 1,
    "unzip": lambda args: bool(args) and args[0] in ("-l", "-p", "-t"),
    "xargs": lambda args: not args,
    "xxd": lambda args: len(split(args, "-l -s -c -g").operands) <= 1,
}

_SERVERS = regex(
    r"""(?:(?:npx|bunx|uv\ run|poetry\ run|bundle\ exec|python[\d.]*\ -m)\ )?(?:
        (?:npm|pnpm|yarn|bun)\ (?:run\ )?(?:dev|serve|preview|watch|storybook)
      | (?:next|nuxt|astro|vite|wrangler|fastapi)\ (?:dev|start|preview)
      | (?:hugo|jekyll|mkdocs|ng|webpack|rails|php\ artisan)\ (?:serve|server)
      | vite$ | flask\ run | streamlit\ run | php\ -S | mix\ phx\.server
      | python[\d.]*\ manage\.py\ runserver | http\.server | http-server | live-server
      | uvicorn | gunicorn | kill | pkill | killall | top | htop
      | tail\ (?:\S+\ )*?(?:-[fF]|--follow)
    )(?:\ |$)""",
    re.VERBOSE,
)


def serves(part: Part) -> bool:
    if part.program == "watch":
        watched = split(part.argv[1:], "-n --interval", clusters=True, stop=True).operands
        script = parse(" ".join(watched))
        return script.understood and all(map(read_only, script.parts))
    return _SERVERS.match(" ".join(part.argv)) is not None
