"""What a commit is called: after a plan's title, a request that reads as a subject, or the change.

The word lists only choose among these sources, so a word that they lack costs no work.
"""

import posixpath
import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from replaybox.core.patterns import regex
from replaybox.core.redact import redact

_WIDTH = 72
_MAX_TEXT = 10_000
_MAX_COMPARED = 1 << 20
_ESCAPE = regex(r"\x1b\[[0-9;?]*[A-Za-z]")
_TALK_OF_SECRETS = regex(
    r"""__SECRET_ | 密[码碼钥] | 口令 | パスワード | 비밀번호 | парол | contraseña | mot\ de\ passe
    | \b(?:pass(?:word|wd|phrase|code|wort)|pwd?|senha|kennwort|wachtwoord|cred(?:ential)?s)\b
      (?![ -](?:reset|field|hash|valid|strength|form|page|input|manager|polic|check|change|rule))
    | \b(?:pass|pin|secret|token|key|login)\b(?:\ is\b|\ ?[:=]|\ \S*\d)
    | \b(?:log|sign)\ ?in\ (?:as\b|with\ \S+\ ?[/:])""",
    re.VERBOSE | re.IGNORECASE,
)
# Letters and digits, with a symbol or in both cases, or many of them.
_LIKE_A_PASSWORD = regex(
    r"(?=.*\d)(?=.*[a-zA-Z])(?:(?=.*\w[!@#$%^&*]).{6}|(?=.*[a-z])(?=.*[A-Z])[^/.]{8}|.*[^\W_]{16})"
)
_CLIENT_NOTE = regex(
    r"<(ide_\w+|system-reminder)>.*?(?:</\1>|\Z)|\[(?:Image|Pasted text)[^\]\n]{0,200}\]", re.DOTALL
)
_FENCE = regex(r"^```.*?(?:^```|\Z)", re.MULTILINE | re.DOTALL)
_HEADING = regex(r"^#+[ \t]+(.+)", re.MULTILINE)
_PLAN_LABEL = regex(
    r"^(?:(?:implementation )?plan|design(?: doc(?:ument)?)?) ?(?::|[-\u2013\u2014] ) ?"
    r"|(?: ?[-:\u2013\u2014])? implementation plan$| [-\u2013\u2014] plan$",
    re.IGNORECASE,
)
_SECTION = regex(
    r"(?:(?:implementation )?plan|context|overview|summary|background|goals?|problem|steps|changes"
    r"|approach|implementation|verification|files(?: to \w+)?|(?:step |phase )?\d+[.:].*):?",
    re.IGNORECASE,
)
_PLAN_FOLLOWS = regex(
    r"\s*(?:please )?(?:implement|execute|follow) (?:the following|this) plan\b[:.]?", re.IGNORECASE
)
_OPENING = regex(
    r"(?:(?:ok(?:ay)?|yes|yeah|no|lgtm|lg|approved?|great|good|nice|perfect|thanks|thank you|hey|hi"
    r"|actually|also|and|but|so|now|next|then|please|pls|just|let'?s|go ahead and|looks good"
    r"|(?:can|could|would|will) (?:you|we)|(?:i|we) (?:want|need|would like)(?: you)? to"
    r"|i'd like(?: you)? to|(?:we|you) (?:should|must))(?:[ ,.!:]+|$))+",
    re.IGNORECASE,
)
_CLOSING = regex(r"(?:,? (?:please|thanks|for me|as well|too))?[ .!?,。]*$", re.IGNORECASE)
_SENTENCE_END = regex(r"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.) |(?<=[。\uff01\uff1f])")
_CLAUSE_END = regex(r"[,;:] | \(| [-+&\u2013\u2014] | (?:so|because|but|since|which|and then) ")
_RESUMES = regex(
    r"(?:please )?(?:continue|go on|keep going|carry on|resume|(?:re)?try(?: again)?|继续|続けて)"
    r"(?: from where you left off)?(?:,? please)?\W*",
    re.IGNORECASE,
)
_VERBS = frozenset(
    """add adjust allow avoid build bump cache change clarify clean configure convert correct create
    delete disable display document drop enable ensure expose extend extract fix format generate
    handle hide implement improve include increase introduce limit log make merge migrate modify
    move optimise optimize port prevent print put reduce refactor remove rename reorder replace
    restore return revert rewrite scaffold set show simplify sort speed split stop support switch
    tidy translate update upgrade use validate wire write""".split()
)
# Words that agree, or point at something said before, and name nothing themselves.
_EMPTY = frozenset(
    """y yes yep yeah sure ok okay lg lgtm approve approved ship go ahead on do it this that these
    those them all both the a an and then now next step steps phase option please continue proceed
    start again try keep going sounds looks good fine great thanks plan above following issue
    issues error errors bug bugs problem problems change changes fix implement apply make update
    so same rest one first second with as commit push oui ja si sí sim weiter vas dale да давай
    好 好的 是 是的 可以 继续 批准 はい お願いします 続けて 네""".split()
)
_GLUE = frozenset("the and but to too of for from with at on by more now much one thing".split())
_CHAT = frozenset("i i'm i've i'll me my we you your it's this that these those them".split())
_TALK = _CHAT | frozenset(
    """is are was were isn't has have had do does did don't doesn't didn't can can't not still it
    there why what how where when which maybe hmm wait whoops oops seems should would fine idea
    error traceback failed failing fails broken wrong here read check look see run commit push
    continue proceed start try go propose review""".split()
)
_DEFINITION = regex(
    rb"^(?:(?:export|default|pub(?:\(\w+\))?|public|async|abstract|final) ){0,4}"
    rb"(?:def|class|function|fn|func|struct|enum|trait|interface) (?:\([^)\n]{0,80}\) )?"
    rb"([A-Za-z]\w{2,40})\b",
    re.MULTILINE,
)
_GENERATED = regex(r"[.-]lock(?:b|\.\w+)?$|\.(?:sum|map|snap|svg|min\.\w+)$")
_SUPPORTING = regex(r"(?:^|[/_.])(?:tests?|specs?)[/_.]|\.(?:md|rst|txt)$|(?:^|/)(?:\.|LICEN)")


@dataclass(frozen=True)
class FileChange:
    path: str
    verb: str  # Add, Update or Remove
    lines: int  # how many came or went
    defined: tuple[str, ...]  # new top-level names
    content: int  # a hash of what was added or removed, to tell a rename by


def subject_of(text: str) -> str:
    """The first line that says anything, or nothing if that may hold a secret.

    A password can be any word in any place, so talk of one is enough.
    """
    return _shorten(_safe_line(text))


def printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)


def title_of(document: str) -> str:
    """A plan's or a design's own title. A section's heading, such as Context, is none."""
    heading = _HEADING.search(_FENCE.sub("", document[:_MAX_TEXT]))
    title = _PLAN_LABEL.sub("", _safe_line(heading[1])).strip("*# ") if heading else ""
    return "" if _SECTION.fullmatch(title) else _first_clauses(title) or _shorten(title)


def holds_plan(request: str) -> bool:
    text = _typed(request)
    return bool(_PLAN_FOLLOWS.match(text) or _HEADING.match(text))


def only_resumes(request: str) -> bool:
    return bool(_RESUMES.fullmatch(_typed(request)))


def only_agrees(request: str) -> bool:
    return all(word in _EMPTY or len(word) == 1 for word in _words(_typed(request)))


def from_request(request: str, *, strict: bool = True) -> str:
    """Nothing for a question, a complaint, a paste or a go-ahead: none says what was done.

    Unless `strict`, a label such as "Second part" will do as well as an order.
    """
    text = _typed(request)
    if holds_plan(text):
        if _HEADING.search(text):
            return title_of(text)
        text = _PLAN_FOLLOWS.sub("", text, 1)
    line, _, rest = text.strip().partition("\n")
    if line.endswith(":") and (title := title_of(rest.lstrip().partition("\n")[0])):
        return title
    line = _safe_line(line)
    sentences = [bare for one in _SENTENCE_END.split(line) if (bare := _without_opening(one))]
    for number, sentence in enumerate(sentences[:3]):
        subject = _first_clauses(_CLOSING.sub("", sentence))
        words = _words(subject)
        if not words or only_agrees(subject) or re.search(r":$|://|^[^\w`]|[~ ]/\w+/", subject):
            continue
        if words[0] in _VERBS:
            fits = _names_its_object(words)
        else:
            asks = sentence.endswith(("?", "\uff1f"))
            fits = not (number or asks) and _TALK.isdisjoint(words) and len(subject) > 3
            fits = fits and (not strict or _may_be_order(words))
        if fits:
            return subject if line.startswith(subject) else _capitalised(subject)
    return ""


def compare(path: str, old: bytes | None, new: bytes | None) -> FileChange:
    before, after = ((data or b"")[:_MAX_COMPARED] for data in (old, new))
    lines = Counter(after.splitlines())
    lines.subtract(before.splitlines())
    known = set(_DEFINITION.findall(before))
    names = dict.fromkeys(name for name in _DEFINITION.findall(after) if name not in known)
    verb = "Add" if old is None else "Remove" if new is None else "Update"
    defined = () if _SUPPORTING.search(path) else tuple(name.decode() for name in names)
    return FileChange(path, verb, sum(map(abs, lines.values())), defined, hash(new or old))


def from_change(changes: Iterable[FileChange]) -> str:
    """Names what changed most, code before its tests, notes and generated files."""
    ranked = sorted(changes, key=_rank)
    lead = ranked[0]
    if len(ranked) == 2 and ranked[1].content == lead.content:
        paths = {change.verb: change.path for change in ranked}
        if paths.keys() == {"Add", "Remove"}:
            old, new = _labels([paths["Remove"], paths["Add"]])
            return _shorten(f"{'Move' if '/' in old + new else 'Rename'} {old} to {new}")
    names = _labels([change.path for change in ranked])
    by_verb: dict[str, list[str]] = {}
    for name, change in zip(names, ranked, strict=True):
        by_verb.setdefault(change.verb, []).append(name)
    options = []
    if lead.verb == "Update" and 0 < len(lead.defined) <= 3 and len(ranked) <= 3:
        options.append(f"Add {_listed(lead.defined, 3)} to {names[0]}")
    for shown in (3, 2, 1):
        parts = (f"{verb.lower()} {_listed(some, shown)}" for verb, some in by_verb.items())
        options.append(_capitalised("; ".join(parts)))
    options.append(f"{lead.verb if len(by_verb) == 1 else 'Update'} {_listed(names, 1)}")
    subject = next((option for option in options if len(option) <= _WIDTH), options[-1])
    return _shorten(_first_line(subject))


def _names_its_object(words: Sequence[str]) -> bool:
    named = any(re.search(r"[^\W\d]{2}", word) and word not in _GLUE for word in words[1:])
    points_back = words[1:2] in (["it"], ["that"]) or words[-1] == "that"
    return named and not points_back and _CHAT.isdisjoint(set(words) - {"that"})


def _may_be_order(words: Sequence[str]) -> bool:
    """With a verb that is not listed, or in another language."""
    if len(words) > 2 and words[0] not in _GLUE and words[1] in ("a", "an", "the", "all"):
        return True
    return not "".join(words).isascii() or (len(words) > 2 and _GLUE.isdisjoint(words))


def _rank(change: FileChange) -> tuple[bool, bool, int, str]:
    path, weight = change.path, change.lines * (2 if change.verb == "Add" else 1)
    return bool(_GENERATED.search(path)), bool(_SUPPORTING.search(path)), -weight, path


def _labels(paths: Sequence[str]) -> list[str]:
    """Each file's name, with its folder where the name alone says too little."""
    names = list(map(posixpath.basename, paths))
    counts = Counter(names)
    vague = ("index.", "main.", "mod.", "page.", "route.", "__init__.")
    return [
        "/".join(path.split("/")[-2:]) if counts[name] > 1 or name.startswith(vague) else name
        for path, name in zip(paths, names, strict=True)
    ]


def _listed(names: Sequence[str], shown: int) -> str:
    parts = [*names[:shown], f"{len(names) - shown} more"] if len(names) > shown else names
    return " and ".join(filter(None, (", ".join(parts[:-1]), parts[-1])))


def _typed(request: str) -> str:
    return _CLIENT_NOTE.sub("", request[:_MAX_TEXT]).replace("\u2019", "'").strip()


def _words(text: str) -> list[str]:
    return re.findall(r"[\w']+", text.lower())


def _without_opening(sentence: str) -> str:
    opening = _OPENING.match(sentence)
    return sentence[opening.end() :] if opening else sentence


def _capitalised(text: str) -> str:
    first = text.partition(" ")[0]
    return text[0].upper() + text[1:] if first.isalpha() and first.islower() else text


def _first_clauses(line: str) -> str:
    """As many whole clauses as fit; nothing if they are too few words to stand alone."""
    if len(line) <= _WIDTH:
        return line
    heads = (line[: end.start()] for end in _CLAUSE_END.finditer(line, 0, _WIDTH + 10))
    whole = [head for head in heads if len(head) <= _WIDTH and head.count("(") == head.count(")")]
    return whole[-1] if whole and whole[-1].count(" ") >= 2 else ""


def _safe_line(text: str) -> str:
    line = _first_line(redact(_ESCAPE.sub("", text[:_MAX_TEXT])).text)
    risky = _TALK_OF_SECRETS.search(line) or any(map(_LIKE_A_PASSWORD.match, line.split()))
    return "" if risky else line


def _first_line(text: str) -> str:
    lines = map(printable, text.splitlines())
    return next(filter(None, (" ".join(line.split()).lstrip("# ") for line in lines)), "")


def _shorten(line: str) -> str:
    return line if len(line) <= _WIDTH else textwrap.wrap(line, _WIDTH - 1)[0] + "…"
