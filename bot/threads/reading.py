"""Read a whole thread: what to run, and between which revisions."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from bot.threads.blocks import Block, blocks_of
from bot.threads.commands import Order, Overrides, Verb, order_in
from bot.threads.ends import Ends, ends_of
from bot.threads.mentions import Mention
from bot.threads.python_code import ADDED, with_a_clock
from bot.threads.references import references
from bot.threads.repro import Gathered, gather, named_script
from bot.threads.shell_code import is_launch
from bot.threads.suspects import suspects_of
from bot.threads.thread import Post, Thread
from bot.threads.variants import Variants, variants_for, variants_of
from runner.formats.job import Expectation, Repro, Variant
from runner.formats.problem import Problem
from runner.repros import shell
from runner.repros.localise import is_one_script, scripts_named
from runner.repros.shell import Unclosed
from templates import say

Fetch = Callable[[str], dict[str, str] | None]  # a link's files by name, or None for a link that is not followed
_LINK = re.compile(
    r"https?://(?:gist\.github(?:usercontent)?\.com|colab\.research\.google\.com|drive\.google\.com|pastebin\.com|www\.kaggle\.com)/[^\s)>\]`\"]+"
    r"|https?://[^\s)>\]`\"]{1,400}?\.(?:py|ipynb|sh|zip|tar\.gz|tgz|py\.txt)(?![\w./-])(?:[?#][^\s)>\]`\"]*)?"
)
_CLAIMS_A_FIX = re.compile(
    r"\b(fix\w*|undo\w*|restor\w+|revert\w*|speed\w* up|faster|improv\w+|optimi[sz]\w+|reduc\w+|recover\w*)\b", re.I
)
_COMPILE_TIME = re.compile(
    r"compil(?:e|ation)[ -]time|(?<!torch\.)compil(?:e|ation)[ -]latency|cold[ -]start time"
    r"|(?:slow\w*|longer) (?:to )?compil(?:e\b|ation|ing)",
    re.I,
)
_COMMIT_PAGE = re.compile(r"(?:^From|^commit|· commit) ([0-9a-f]{7,40})\b", re.MULTILINE)
_FIXES = re.compile(
    r"\b(?:fix(?:e[sd])?|close[sd]?|resolve[sd]?):? +(?:#|https?://\S+/issues/)(\d{1,9})\b", re.IGNORECASE
)
_WAS_FASTER = re.compile(
    r"(?i)regress|used to|\b(?:up|down)grad|\bsince\b|\bgot (?:\S+ )?slower|\bbec[ao]mes? |\bnow\b|new(?:er)? version"
)
_ABOUT_STARTING = re.compile(r"(?i)\bimport|start-?up|start(?:ing)? time")
_MOST_LINKS = 5


@dataclass(frozen=True)
class Reading:
    repro: Repro | None
    origin: str  # where in the thread the repro stands
    suspects: tuple[str, ...]
    good: str | None
    bad: str | None
    ends_repo: str | None  # where the ends are not of the thread's own repository
    change: str | None  # on a PR or a commit: itself
    question: Expectation
    about_compile_time: bool
    kernels: tuple[str, ...]
    links: tuple[str, ...]  # that might hold a repro, and were not followed
    remarks: tuple[str, ...]
    overrides: Overrides
    verb: Verb
    fixes: tuple[int, ...]  # the issues that a PR says it fixes
    mentioned: tuple[Mention, ...] = ()  # every candidate for an end, the likeliest first
    is_about_history: bool = False  # the thread suggests that it was faster once
    pins: tuple[tuple[str, ...], tuple[str, ...]] = ((), ())  # of other packages, for each end
    variants: tuple[Variant, Variant] | None = None  # the fast one first


def last_order(thread: Thread, name: str = "perfbot") -> tuple[int | None, Order]:
    """For a thread read outside the service: the last comment that asks for a run."""
    for at in range(len(thread.posts) - 1, -1, -1):
        with suppress(Problem):
            order = None if thread.posts[at].is_bot else order_in(thread.posts[at].body, name)
            if order and order.verb in ("repro", "bisect", "versus"):
                return at, order
    return None, Order(verb="repro")


def _visible(thread: Thread, asked_at: int | None) -> tuple[list[int], list[str]]:
    """The posts that the maintainer could see as they are now, and a remark on each that they could not."""
    last = asked_at if asked_at else len(thread.posts) - 1
    moment = thread.posts[asked_at].created if asked_at else None
    people = [at for at in range(last + 1) if at == 0 or not thread.posts[at].is_bot]
    # An issue's own update time moves with every comment, so the caller passes its body as it stood.
    edited = {at for at in people if 0 < at < last and thread.posts[at].changed_since(moment)}
    return [at for at in people if at not in edited], [
        say("edited_later", post=_place(thread.posts[at], at)) for at in sorted(edited)
    ]


def _place(post: Post, at: int) -> str:
    return say("place_in_thread", number=at, author=post.author)


def _from_command(blocks: Sequence[Block], at: int, rest: list[tuple[int, Sequence[Block], bool]]) -> Gathered | None:
    """What a fenced block below the command says to run. It may start a script from further up."""
    start = next((n for n, block in enumerate(blocks) if block.kind == "prose" and "@" in block.text), len(blocks))
    code = [block for block in blocks[start:] if block.kind == "code"]
    own = gather([(at, code, True)])
    if not own.offer and code and code[0].info in ("sh", "bash", "shell"):  # any program at all, on a maintainer's word
        with suppress(Unclosed):
            own.take(shell.parse(re.sub(r"(?m)^\$ ", "", code[0].text)), at)
    if not own.offer:
        return None
    earlier = gather(rest)
    main = earlier.repro()
    lacking = [name for name in scripts_named(shell.join(list(own.offer.commands))) if "/" not in name]
    renamed = {lacking[0]: main.files["repro.py"]} if lacking and main and "repro.py" in main.files else {}
    own.files, own.requirements = renamed | earlier.files | own.files, earlier.requirements + own.requirements
    return own


def _with_links(
    posts: list[tuple[int, Sequence[Block], bool]], gathered: Gathered, fetch: Fetch | None
) -> tuple[Gathered, list[str], list[str]]:
    """Follow links where the thread holds no repro, or names a script that only a link can hold."""
    links = [
        (at, link.rstrip(".,"))
        for at, blocks, _ in posts
        for b in blocks
        if b.kind != "quote" and "://" in b.text
        for link in _LINK.findall(b.text)
    ]
    repro = gathered.repro()
    lacking = (
        [name for name in scripts_named(repro.command) if "/" not in name and name not in repro.files] if repro else []
    )
    if repro:
        links = [(at, link) for at, link in links if any(f"/{name}" in link or "/gist." in link for name in lacking)]
    unfollowed, remarks = list[str](), list[str]()
    for at, link in list(dict.fromkeys(links))[:_MOST_LINKS]:
        try:
            files = fetch(link) if fetch else None
        except Problem as problem:
            files, remarks = None, [*remarks, str(problem)]
        fetched = [Block("code", text, info=name) for name, text in (files or {}).items()]
        wanted = [name for name in files or {} if name.endswith(".py")]
        if lacking and len(wanted) == 1:
            fetched = [Block("code", (files or {})[wanted[0]], info=lacking[0])]
        again = (
            gather([(n, [*fetched, *blocks] if n == at else blocks, own) for n, blocks, own in posts])
            if fetched
            else None
        )
        if again and (found := again.repro()) and found.files:
            return again, [], remarks
        unfollowed.append(link)
    if any("/blob/" not in link for link in unfollowed):  # a file of the repository will be in its tree
        gathered.offer = None
    return gathered, unfollowed, remarks


def _are_like(ends: Ends, good: str | None, bad: str | None) -> bool:
    """Whether these, which may be overrides, are of the package that the thread's own ends are of."""
    majors = {end.partition(".")[0] for end in (ends.good, ends.bad) if end}
    return all(end and end.partition(".")[0] in majors for end in (good, bad)) or good == ends.good or bad == ends.bad


def _asked_for(commands: Sequence[str]) -> Variants | None:
    return Variants(*variants_for(commands), {}, is_claimed=False) if commands else None


def _repro_for(gathered: Gathered, variants: Variants | None, *, adds_clock: bool) -> Repro | None:
    """With the files of both variants. Scripts get a clock only where none of them has one."""
    commands = [variants.fast.command, variants.slow.command] if variants else [None]
    gathered = replace(gathered, files=gathered.files | (variants.files if variants else {}))
    if not (repros := list(filter(None, map(gathered.repro, commands)))):
        return None
    files = {name: text for repro in repros for name, text in repro.files.items()}
    started = [name for repro in repros for name in scripts_named(repro.command) if name in files]
    timed = {name: with_a_clock(files[name]) for name in started if len(files) == len(set(started))}
    is_for_all = (
        adds_clock and all(is_one_script(r.command) for r in repros) and all(timed[n] != files[n] for n in timed)
    )
    return repros[-1].model_copy(update={"files": files | (timed if is_for_all else {})})


def _about_the_repro(gathered: Gathered, repro: Repro | None, variants: Variants | None) -> Iterator[str]:
    """All that perfbot left out of what the thread wrote, or added to it."""
    if not (repro and gathered.offer):
        return
    ran = "\n".join([repro.command, variants.fast.command or "" if variants else ""]).split("\n")
    launches = [str(command) for command in gathered.offer.commands if is_launch(command) and gathered.offer.explicit]
    if left_out := [
        line for line in (*gathered.offer.left_out, *(launches if variants else ())) if not any(line in r for r in ran)
    ]:
        yield say("lines_left_out", lines=left_out)
    if (count := len(gathered.offer.scripts) - len(repro.files)) > 0:
        yield say("scripts_left_out", count=count)
    if added := [name for name, text in repro.files.items() if ADDED in text]:
        yield say("lines_added", names=added)


def read(thread: Thread, asked_at: int | None, order: Order, fetch: Fetch | None = None) -> Reading:
    """`asked_at` is the post that gave the command: nothing added or edited after it is taken."""
    (visible, remarks), overrides = _visible(thread, asked_at), order.overrides
    author = thread.posts[0].author
    posts = [(at, blocks_of(thread.posts[at].body), thread.posts[at].author == author) for at in visible]
    offered: list[tuple[int, Sequence[Block], bool]] = list(posts)
    gathered = _from_command(posts[-1][1], posts[-1][0], offered[:-1]) if asked_at else None
    links: list[str] = []
    if not gathered:
        gathered, links, problems = _with_links(offered, gather(offered), fetch)
        remarks += problems
    opening, blocks = thread.posts[0].body, [block for _, own, _ in posts for block in own]
    title = thread.title or next((line.lstrip("# ") for line in opening.split("\n") if line.strip()), "")[:300]
    if not (gathered.offer or links or gathered.undefined):
        gathered.offer = named_script(thread.title, posts[0][1])
    if not gathered.offer and gathered.undefined:
        remarks.append(say("script_incomplete", names=gathered.undefined[:5]))
    if gathered.syntax_error and not gathered.files:
        remarks.append(say("script_does_not_parse", error=gathered.syntax_error))

    commit = _COMMIT_PAGE.search(opening[:1000]) if "\ndiff --git " in opening and not thread.number else None
    own = f"#{thread.number}" if thread.number else None
    change = own if thread.is_pull else commit[1] if commit else None
    prose = [[Block("prose", thread.title)], *(blocks for _, blocks, _ in posts)]
    suspects = [] if commit else suspects_of(prose, thread.repo, own)
    ends = Ends() if commit else ends_of(prose, thread.repo, suspects)
    good, bad = ends.good, ends.bad
    if (
        bad
        and not good
        and not suspects
        and re.search(rf"first bad \w*\W+{re.escape(bad)}", opening, re.IGNORECASE)
        and "." not in bad
    ):
        suspects = [bad]
    if overrides.suspect:
        named = references(overrides.suspect, thread.repo)
        suspects = [
            named[0].label if named else f"#{overrides.suspect}" if overrides.suspect.isdigit() else overrides.suspect
        ]
        good, bad, change = None, None, None
    if overrides.base or overrides.head:
        good, bad = overrides.base or good, overrides.head or bad
    claims = bool(
        commit or _CLAIMS_A_FIX.search(thread.title) or re.search(r"(?im)^(fix(es)?|closes|resolves):? ", opening)
    )
    at = gathered.offer.post if gathered.offer else 0
    about_compile_time = bool(_COMPILE_TIME.search(title))
    names_revisions = bool(change or suspects or (good and bad) or overrides.base or overrides.head)
    variants = _asked_for(order.commands) or (
        None if names_revisions or about_compile_time else variants_of(title, blocks, gathered)
    )
    repro = _repro_for(
        gathered, variants, adds_clock=not (_ABOUT_STARTING.search(title) or about_compile_time or overrides.metric)
    )
    remarks += _about_the_repro(gathered, repro, variants)
    question: Expectation = "regression" if not change else "fix" if claims else "change"
    return Reading(
        repro=repro,
        origin=_place(thread.posts[at], at),
        suspects=tuple(suspects),
        good=good,
        bad=bad,
        ends_repo="pytorch/pytorch" if ends.of_torch and not change and _are_like(ends, good, bad) else None,
        change=change,
        question=("regression" if variants.is_claimed else "change") if variants else question,
        about_compile_time=about_compile_time,
        kernels=tuple(dict.fromkeys(text.strip() for text in gathered.kernels)),
        links=tuple(links),
        remarks=tuple(remarks[:10]),
        overrides=overrides,
        verb=order.verb,
        fixes=tuple(map(int, _FIXES.findall(opening)[:3])),
        mentioned=ends.mentioned,
        is_about_history=bool(good or bad or _WAS_FASTER.search(f"{title} {opening[:3000]}") or ends.mentioned[1:]),
        pins=ends.pins if (good, bad) == (ends.good, ends.bad) else ((), ()),
        variants=(variants.fast, variants.slow) if variants else None,
    )
