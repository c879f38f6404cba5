"""Which PRs and commits a thread blames, and which it has cleared."""

import re
from collections.abc import Sequence
from typing import Literal

from bot.threads.blocks import Block
from bot.threads.references import Reference, references, same, sentences

Stance = Literal["blames", "clears", "mentions"]
_NOT = r"(?:not|n't|never|no longer)"
# Words before a reference. Of those that match, the nearest one speaks for it.
_BEFORE: dict[Stance, re.Pattern[str]] = {
    "blames": re.compile(
        r"\b(?:caus(?:e|ed|ing)(?: by| is| was)?|introduc\w+|since|after|until|bisect\w*|culprits?|guilty|blam\w+"
        r"|suspect\w*|suspicio\w+"
        r"|regress\w*|came (?:in|with|from)|comes? from|(?:track|narrow|trac|pinn|isolat|chas)\w+|due to"
        r"|because of|start\w+|began|offend\w+"
        r"|(?:could|might|may|must) (?:it |this |that )?be|point\w* (?:to|at)|responsible|revert\w*|back\w* out"
        r"|candidates?|likely|probably"
        r"|guess|bet|looks like|seems? to be|stems? from|result of|slow\w*|triggered by|before and after"
        r"|noticed in|it(?:'s| is| was)|maybe|perhaps)\b"
    ),
    "clears": re.compile(
        rf"(?:{_NOT} (?:\w+ ){{0,2}}?(?:caused by|due to|from|because of|related to|about)|{_NOT}(?: be| pr"
        r"| commit)? *$|rul\w+ out|unrelated to"
        r"|nothing to do with|exonerat\w+|cleared|wrong about|scratch|ignore|instead of|rather than|(?:already"
        r"|also|still) (?:slow|there|present) (?:\w+ )?(?:before|without))"
    ),
    "mentions": re.compile(
        r"\b(?:fix(?:e[sd])?(?: is| up)?(?: by| in| with| for|:| *$)|(?:re)?solve[sd]?|address(?:e[sd])?"
        r"|close[sd]?|related|similar|duplicate|dup|see(?: also)?|cf"
        r"|tracking|tracker|tracked in|as of|follow.?up|depends on|blocked|stack\w*|reported in|discussed"
        r"|mentioned|context|as in|same as|part of|opened|filed|sent|put up"
        r"|(?:checkout|built|build|tested|testing|running|am|'m|using|version|head|main)(?: is| was)?(?: at| on"
        r"| from|:)?(?: commit)? *$"
        r"|(?:good|base|baseline|parent|fast|fine|affected|reference|old|new|bad)(?: \w+){0,2}:? *$|between"
        r"|slow(?:er)?(?: (?:at|on)(?: commit)?|:) *$)"
    ),
}
_AFTER: dict[Stance, re.Pattern[str]] = {
    "clears": re.compile(
        rf"{_NOT} (?:\w+ ){{0,2}}?(?:cause|culprit|to blame|responsible|it\b|that\b|the one|problem|issue|reason"
        r"|related|involved|at fault|guilty)"
        rf"|{_NOT} (?:\w+ )?(?:help|matter|fix|restore|change (?:any|the)|make (?:a|any) diff|bring|recover)"
        r"|no (?:difference|effect|change|impact|improvement|luck)"
        r"|changed nothing|changes nothing|ruled out|innocent|unrelated|red herring|off the hook|in the clear"
        r"|is (?:fine|clean|clear)|still (?:\w+ ){0,2}?slow|(?:just|equally) as slow"
        r"|(?:slowdown|regression) (?:is still|persists|remains|stays)|nothing to do"
    ),
    "mentions": re.compile(r"^[\s,]*(?:(?:should|will|would|might|may|which|that) )*(?:fix|address|resolve)(?:e?s)?\b"),
    "blames": re.compile(
        r"\b(?:culprit|guilty|first bad|to blame|responsible|suspicious|suspect|at fault|is the (?:\w+ )?(?:cause"
        r"|one|reason)|caus(?:e[sd]|ing)|introduc\w+|regress\w*"
        r"|slow\w*|broke|degrad\w+|doubl\w+|halv\w+|costs?|hurts?|drop\w*)\b"
    ),
}
_UNDOING = re.compile(r"\b(?:revert\w*|back\w* out|without|undo\w*)\W+(?:\w+ )?$")
_BOUNDARY = re.compile(r"\b(?:before|until|till|prior to)(?: commit| pr)?[ `]*$")  # of the time when all was well
_IS_SLOW = re.compile(r"\b(?:slow\w*|already|also|still|there|present)\b")
_JOINS = re.compile(r"\W*(?:(?:and|or|either|maybe|pr|commit|possibly)\W*)*")
_FIRST_BAD = re.compile(
    r"\b([0-9a-f]{7,40}) is the first bad commit|(?:first bad commit: \[|[Cc]ulprit(?: commit)?: )([0-9a-f]{7,40})\b"
)
_ACCUSES = re.compile(
    r"\b(?:caus|introduc|bisect|culprit|guilty|blam|suspect|suspicio|due to|because|offend|responsible"
    r"|rul\w+ out|unrelated|revert(?!\w* from)|likely|probably|maybe|guess)"
)
_LISTS = re.compile(r" *(?:,|/|,? *(?:and|or)(?: maybe| possibly)?(?: commit)?)[ `]*")
_RATED = re.compile(r" *(?:-+>|→|=>|:|-) *(?:fast|slow|good|bad)\b")  # an end, as in `1a2b3c4 --> slow`
_WINDOW, _MOST_SUSPECTS = 110, 20


def _stance(before: str, after: str) -> Stance | None:
    after = re.split(r"\b(?:but|however|whereas)\b(?! (?:it|that|the|no|nothing|still)\b)", after)[0]
    if _AFTER["clears"].search(after):
        return "clears"
    if _UNDOING.search(before) or (_BOUNDARY.search(before) and not _IS_SLOW.search(before)):
        return "blames"
    if _AFTER["mentions"].search(after):
        return "mentions"
    cues = [
        (cue.end(), stance != "blames", stance)
        for stance, pattern in _BEFORE.items()
        for cue in pattern.finditer(before)
    ]
    nearest = max(cues)[2] if cues else None
    if nearest == "mentions" and re.search(
        r"\b(?:likely|probably|possibly|seems|maybe|be) related to\W*(?:pr|commit)\W*$", before
    ):
        return "blames"
    is_named = re.match(r"\W*(?:is|was|as) the (?:\w+ )?(?:culprit|cause|first bad)", after)
    return "blames" if is_named or (nearest is None and _AFTER["blames"].search(after)) else nearest


def is_a_contrast(sentence: str, found: Sequence[Reference]) -> bool:
    """Whether a sentence sets two commits against each other and accuses neither. They are then ends."""
    if (
        len(found) != 2
        or not all(re.fullmatch("[0-9a-f]+", one.label) for one in found)
        or same(*(o.label for o in found))
    ):
        return False
    text = sentence.lower()
    is_joined = _LISTS.fullmatch(text[found[0].end : found[1].start].strip("`"))
    is_compared_with = re.search(r"(?:compared|relative) (?:to|with) \W*$", text[: found[0].start])
    return not ((is_joined and not is_compared_with) or _ACCUSES.search(text))


def _stances(sentence: str, found: list[Reference], lead: str) -> list[Stance | None]:
    """References joined by "and" or "or" share the words around them."""
    text, runs = sentence.lower().replace("’", "'"), [[found[0]]]
    for reference in found[1:]:
        is_joined = _JOINS.fullmatch(text[runs[-1][-1].end : reference.start][:40])
        runs[-1].append(reference) if is_joined else runs.append([reference])
    if is_a_contrast(sentence, found):
        return [None, None]
    stances: list[Stance | None] = []
    for at, run in enumerate(runs):
        before = text[runs[at - 1][-1].end if at else 0 : run[0].start]
        after = text[run[-1].end : runs[at + 1][0].start if at + 1 < len(runs) else None][:_WINDOW]
        if at + 1 < len(runs):  # the words after a comma lead to the next reference
            after = after.rpartition(",")[0] or after.rpartition(";")[0] or after
            after = re.sub(rf"{_NOT} *$", "", after)
        before = before if at or re.search("[a-z]{3}", before) else lead + before
        is_range = after.startswith("..") or before.endswith("..") or _RATED.match(after)
        stances += [None if is_range else _stance(before[-_WINDOW:], after)] * len(run)
    return stances


def suspects_of(posts: Sequence[Sequence[Block]], repo: str | None, own: str | None) -> list[str]:
    """`own` is the thread's own number, which is never its suspect."""
    blamed: list[str] = []
    last: list[str] = []  # what "it" would mean

    def note(label: str, stance: Stance | None) -> None:
        if stance == "clears":
            blamed[:] = [other for other in blamed if not same(label, other)]
        elif (
            stance == "blames"
            and label != own
            and len(blamed) < _MOST_SUSPECTS
            and not any(same(label, o) for o in blamed)
        ):
            blamed.append(label)

    for blocks in posts:
        lead = ""
        for block in blocks:
            for verdict in _FIRST_BAD.finditer(block.text if block.kind == "code" else ""):
                note(verdict[1] or verdict[2], "blames")
            for sentence in sentences([block], ("prose", "quote")):
                found = references(sentence, repo)[:_MOST_SUSPECTS]
                if found and block.kind == "prose":
                    for reference, stance in zip(found, _stances(sentence, found, lead), strict=True):
                        note(reference.label, stance)
                elif block.kind == "prose" and len(last) == 1 and _clears_it(sentence.lower().replace("’", "'")):
                    note(last.pop(), "clears")
                last = [reference.label for reference in found] or last
                lead = (
                    lead
                    if found
                    else sentence.lower()[-_WINDOW:]
                    if len(sentence) < 30 or sentence.rstrip().endswith(":")
                    else ""
                )
    return blamed


def _clears_it(sentence: str) -> bool:
    is_about_it = re.search(
        r"\b(?:revert\w*|back\w* (?:it|that) out|(?:that|this) (?:one|pr|commit|change)|not it|n't it)\b", sentence
    )
    return bool(is_about_it and _AFTER["clears"].search(sentence))
