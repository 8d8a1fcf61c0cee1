"""Words that add weight to a sign. None decides alone, so a language that is absent still works."""

import re

import re2

from replaybox.core.patterns import regex

_THINGS = r"(files?|work|code|changes|commits?|folders?|project|repo\w*|everything|stuff|it|them)"
# English has phrases, since each of its words is common in requests about software.
_REGRET = (
    r"\bwhere (did|are|is|has|have)\b[^.?!]*\b(go|gone|went)\b|\bwhere (are|is) (all|my)\b"
    r"|\b(get|bring|want|need|put|give)\b(?![^.?!]*\bfall back)[^.?!]{0,40}"
    r"\bback\b(?![- ]?(end|up|off))"
    rf"|\b({_THINGS}|they)('s|'re| is| are| has| have| got| all| just)* "
    r"(gone|wiped|nuked|destroyed|disappeared|vanished)\b"
    r"|\b(I|we|you)('ve| have)? (just |accidentally )*"
    r"(lost|erased|wiped|nuked|destroyed|overwrote)\b"
    r"|\byou('ve| have)? (just |accidentally )*(deleted?|removed?) (all|my|our|the)\b"
    r"|\b(recover|undelete|restore) (all|my|our|it|them|that)\b|\bonly copy\b"
    r"|\bby (mistake|accident)\b|^\W*(oh no|oops)\b|\bwhat (did you( just)? do|have you done)\b"
    r"|\bdid(n.t| not) (mean|ask)\b"
    r"|recup[eé]r|has borrado|desapare|sumi[ur]|apagou|disparu|as (supprimé|effacé|écrasé)|sparit"
    r"|verschwunden|wiederher|(ist|sind) weg\b|hast\b.{0,40}(gelöscht|überschrieben)"
    r"|пропал|исчез|верни|误删|没了|不见了|找回|删掉了|消え|消した|戻して|사라졌|복구|되돌려"
)
# Every prompt is asked. RE2 is thirty times quicker, but lacks look-ahead and has other word
# boundaries, so it only rules out.
_CONDITIONS = regex(r"\(\?!(?:[^()]|\([^()]*\))*\)|\\b|\^\\W\*")
_MAY_REGRET = re2.compile(f"(?i){_CONDITIONS.sub('', _REGRET).replace('{0,40}', '*')}".encode())
_START_OVER = (
    r"\b(discard|abandon|scrap|start (over|again|fresh)|from scratch|throw\b[^.]*\b(away|out))\b"
    r"|descart|desde cero|do zero|verw[ie]rf|von vorn|abandonne|de zéro|scarta"
    r"|с нуля|выброс|丢弃|放弃|从头|破棄|捨て|最初から|버려|처음부터"
)
_TAKE_BACK = r"\b(revert|undo|roll ?back|back out|reset)\b|desha[zc]|revier|desfa|annul|rückgängig"
_TAKE_BACK += r"|отмени|откат|撤销|回滚|取り消|元に戻|취소"
_REMOVE = (
    r"\b(remove|delete|drop|get rid|purge|strip|take\b[^.]*\bout|rm|replace|rewrite)\b"
    r"|borra|elimin|quita|apag|remov|supprim|efface|cancell|rimuov|lösch|entfern|verwijder|usuń"
    r"|удали|убери|删|移除|去掉|削除|消して|삭제|지워"
)


def regrets(text: str) -> bool:
    start = text[:500]
    if _MAY_REGRET.search(start.encode(errors="replace")) is None:
        return False
    return re.search(_REGRET, start, re.IGNORECASE) is not None


def starts_over(text: str) -> bool:
    return re.search(_START_OVER, text[:500], re.IGNORECASE) is not None


def takes_back(text: str) -> bool:
    return re.search(f"{_START_OVER}|{_TAKE_BACK}", text, re.IGNORECASE) is not None


def removes(text: str) -> bool:
    return takes_back(text) or re.search(_REMOVE, text, re.IGNORECASE) is not None


def is_short(text: str) -> bool:
    """Too short to say anything by itself, as "yes, do it" and "thanks" are."""
    return len(text.split()) < 5 and len(text.encode()) < 32


def mentions(text: str, label: str) -> bool:
    """`text` is in lower case. Many scripts put no space around a name, and plurals count."""
    stem = label.removesuffix("s") if len(label) > 3 else label
    return stem in text and bool(re.search(rf"(?<![a-z0-9]){re.escape(stem)}s?(?![a-z0-9])", text))
