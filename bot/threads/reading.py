"""Read a whole thread: what to run, and between which revisions."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from bot.threads.blocks import Block, blocks_of
from bot.threads.claims import claim_of
from bot.threads.commands import Order, Overrides, Verb, order_in
from bot.threads.ends import Ends, ends_of
from bot.threads.proposals import Option, ranked
from bot.threads.references import references, sentences
from bot.threads.repro import Gathered, gather, named_script
from bot.threads.suspects import suspects_of
from bot.threads.thread import Post, Thread
from bot.threads.variants import Variants, variants_for, variants_of
from runner.formats.job import Claim, Expectation, Repro
from runner.formats.problem import Problem
from runner.repros import shell
from runner.repros.localise import scripts_named
from runner.repros.python import with_values
from runner.repros.shell import Unclosed
from templates import say

Fetch = Callable[[str], dict[str, str] | None]  # a link's files by name, or None for a link that is not followed
Posts = list[tuple[int, Sequence[Block], bool]]  # each with its number, and whether the thread's author wrote it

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
    r"(?i)regress|used to|\b(?:up|down)grad|\b(?:got(?:ten)?|bec[ao]me|now) (?:\S+ )?slow|new(?:er)? version"
)
_ABOUT_STARTING = re.compile(r"(?i)\bimport|start-?up|start(?:ing)? time")
_MOST_LINKS = 5


@dataclass(frozen=True)
class Reading:
    suspects: tuple[str, ...]
    ends: Ends
    change: str | None  # on a PR or a commit: itself
    question: Expectation
    about_compile_time: bool
    overrides: Overrides
    verb: Verb
    fixes: tuple[int, ...]  # the issues that a PR says it fixes
    claim: Claim
    is_about_history: bool  # the thread suggests that it was faster once
    references: tuple[str, ...]  # the PRs and commits that it mentions and does not blame
    options: tuple[Option, ...] = ()  # what there is to run, the likeliest first
    kernels: tuple[str, ...] = ()
    links: tuple[str, ...] = ()  # that might hold a repro, and were not followed
    about_the_thread: tuple[str, ...] = ()

    @property
    def has_sides(self) -> bool:
        """Whether two revisions are to be compared."""
        asked, has_ends = self.overrides, self.ends.good and self.ends.bad
        return not asked.timings and bool(self.change or self.suspects or has_ends or asked.base or asked.head)

    @property
    def compares_ways(self) -> bool:
        """Of running one version."""
        return bool(self.overrides.timings or (self.claim.fast and not self.has_sides and not self.about_compile_time))

    @property
    def repro(self) -> Repro | None:
        return self.options[0].repro if self.options else None

    @property
    def variants(self) -> Variants | None:
        return self.options[0].variants if self.options else None

    @property
    def remarks(self) -> tuple[str, ...]:
        return (*self.about_the_thread, *(self.options[0].remarks if self.options else ()))[:10]

    @property
    def ends_repo(self) -> str | None:
        """Where the ends are not of the thread's own repository."""
        return "pytorch/pytorch" if self.ends.of_torch and not self.change else None


def last_order(thread: Thread, name: str = "perfbot") -> tuple[int | None, Order]:
    """For a thread read outside the service: the last comment that asks for a run."""
    for at in range(len(thread.posts) - 1, -1, -1):
        with suppress(Problem):
            order = None if thread.posts[at].is_bot else order_in(thread.posts[at].body, name)
            if order and order.verb in ("repro", "bisect", "versus", "tune"):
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


def _from_command(blocks: Sequence[Block], at: int, rest: Posts) -> Gathered | None:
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


def _links_in(posts: Posts) -> list[tuple[int, str]]:
    texts = ((at, b.text) for at, blocks, _ in posts for b in blocks if b.kind != "quote" and "://" in b.text)
    return list(dict.fromkeys((at, link.rstrip(".,")) for at, text in texts for link in _LINK.findall(text)))


def _with_files(posts: Posts, at: int, files: dict[str, str], lacking: Sequence[str]) -> Gathered | None:
    """As if that post held them. A lone script takes the name that a command looks for."""
    scripts = [text for name, text in files.items() if name.endswith(".py")]
    named = {lacking[0]: scripts[0]} if lacking and len(scripts) == 1 else files
    fetched = [Block("code", text, info=name) for name, text in named.items()]
    gathered = gather([(n, [*fetched, *blocks] if n == at else blocks, own) for n, blocks, own in posts])
    return gathered if (found := gathered.repro()) and found.files else None


def _with_links(posts: Posts, gathered: Gathered, fetch: Fetch | None) -> tuple[Gathered, list[str], list[str]]:
    """Follow links where the thread holds no repro, or names a script that only a link can hold."""
    links, lacking, unfollowed, remarks = _links_in(posts), list[str](), list[str](), list[str]()
    if repro := gathered.repro():
        lacking = [name for name in scripts_named(repro.command) if "/" not in name and name not in repro.files]
        links = [(at, link) for at, link in links if any(f"/{name}" in link or "/gist." in link for name in lacking)]
    for at, link in links[:_MOST_LINKS]:
        try:
            if fetch and (files := fetch(link)) and (again := _with_files(posts, at, files, lacking)):
                return again, [], remarks
        except Problem as problem:
            remarks.append(str(problem))
        unfollowed.append(link)
    if any("/blob/" not in link for link in unfollowed):  # a file of the repository will be in its tree
        gathered.offer, gathered.others = None, []
    return gathered, unfollowed, remarks


def _are_like(ends: Ends, good: str | None, bad: str | None) -> bool:
    """Whether these, which may be overrides, are of the package that the thread's own ends are of."""
    majors = {end.partition(".")[0] for end in (ends.good, ends.bad) if end}
    return all(end and end.partition(".")[0] in majors for end in (good, bad)) or good == ends.good or bad == ends.bad


def _revisions(prose: Sequence[Sequence[Block]], thread: Thread, asked: Overrides) -> tuple[Ends, list[str]]:
    """The ends and the suspects. The command's options decide outright."""
    suspects = suspects_of(prose, thread.repo, f"#{thread.number}")
    said = ends = ends_of(prose, thread.repo, suspects)
    is_first_bad = re.search(rf"(?i)first bad \w*\W+{re.escape(ends.bad or '')}", thread.posts[0].body)
    if ends.bad and not (ends.good or suspects or "." in ends.bad) and is_first_bad:
        suspects = [ends.bad]
    if asked.suspect:
        named = references(asked.suspect, thread.repo)
        suspects = [named[0].label if named else f"#{asked.suspect}" if asked.suspect.isdigit() else asked.suspect]
        ends = replace(ends, good=None, bad=None)
    good, bad = asked.base or ends.good, asked.head or ends.bad
    pins = said.pins if (good, bad) == (said.good, said.bad) else ((), ())
    return Ends(good, bad, said.of_torch and _are_like(said, good, bad), said.mentioned, pins), suspects


def _gathered(
    thread: Thread, posts: Posts, asked_at: int | None, fetch: Fetch | None
) -> tuple[Gathered, list[str], list[str]]:
    """What there is to run, the links that were not followed, and remarks."""
    if asked_at and (gathered := _from_command(posts[-1][1], posts[-1][0], posts[:-1])):
        return gathered, [], []
    gathered, links, remarks = _with_links(posts, gather(posts), fetch)
    if not (gathered.offer or links or gathered.undefined):
        gathered.offer = named_script(thread.title, posts[0][1])
    if not gathered.offer and gathered.undefined:
        remarks.append(say("script_incomplete", names=gathered.undefined[:5]))
    if gathered.syntax_error:
        remarks.append(say("script_does_not_parse", error=gathered.syntax_error))
    return gathered, links, remarks


def _as_asked(offered: list[Option], asked: Overrides) -> list[Option]:
    """A reading that the command names is the only one."""
    if asked.reading and asked.reading > len(offered) > 0:
        raise Problem("bad_option", key="reading", error=say("readings_known", count=len(offered)))
    chosen = [one for one in offered if asked.reading in (None, one.number) and not (asked.timings and one.variants)]
    return [replace(one, repro=with_values(one.repro, asked.values)) for one in chosen[: 1 if asked.set else None]]


def _own_commit(thread: Thread) -> str | None:
    """Of a thread that is a pasted commit."""
    opening = thread.posts[0].body
    found = _COMMIT_PAGE.search(opening[:1000]) if "\ndiff --git " in opening and not thread.number else None
    return found[1] if found else None


def _change(thread: Thread, asked: Overrides) -> tuple[str | None, Expectation]:
    """The pull request or the commit that is itself to be measured, and what is expected of the runs."""
    if asked.suspect or not (thread.is_pull or _own_commit(thread)):
        return None, "regression"
    if not thread.is_pull:
        return _own_commit(thread), "fix"
    says_so = re.search(r"(?im)^(fix(es)?|closes|resolves):? ", thread.posts[0].body)
    return f"#{thread.number}", "fix" if says_so or _CLAIMS_A_FIX.search(thread.title) else "change"


def _title(thread: Thread) -> str:
    lines = thread.posts[0].body.split("\n")
    return thread.title or next((line.lstrip("# ") for line in lines if line.strip()), "")[:300]


def _subject(thread: Thread, posts: Posts, order: Order) -> Reading:
    """All that the thread is about. What there is to run is still to be put in."""
    asked, opening, title = order.overrides, thread.posts[0].body, _title(thread)
    prose = [] if _own_commit(thread) else [[Block("prose", thread.title)], *(blocks for _, blocks, _ in posts)]
    (ends, suspects), (change, question) = _revisions(prose, thread, asked), _change(thread, asked)
    blocks = [block for _, own, _ in posts for block in own][:100]
    mentioned = (one.label for sentence in sentences(blocks) for one in references(sentence, thread.repo))
    known = (*suspects, ends.good, ends.bad, f"#{thread.number}")
    return Reading(
        suspects=tuple(suspects),
        ends=ends,
        change=change,
        question=question,
        about_compile_time=bool(_COMPILE_TIME.search(title)),
        overrides=asked,
        verb=order.verb,
        fixes=tuple(map(int, _FIXES.findall(opening)[:3])),
        claim=claim_of(title, posts[0][1]),
        is_about_history=bool(ends.good or ends.are_several or _WAS_FASTER.search(f"{title} {opening[:3000]}")),
        references=tuple(dict.fromkeys(label for label in mentioned if label not in known)),
    )


def _options(subject: Reading, gathered: Gathered, posts: Posts, order: Order, title: str) -> list[Option]:
    """A script without a clock gets one for the whole between revisions, and else one for each statement.

    Where only the wording hints at revisions, each statement is timed if they show nothing.
    """
    is_whole = subject.has_sides or (subject.is_about_history and not subject.claim.fast)
    needs_none = _ABOUT_STARTING.search(title) or subject.about_compile_time or order.overrides.metric
    clock = "" if needs_none else "whole" if is_whole else "each"
    if order.commands:
        return ranked(gathered, [Variants(*variants_for(order.commands))], clock)[:1]
    if subject.has_sides or subject.about_compile_time:
        return ranked(gathered, [], clock)
    found = ranked(gathered, variants_of([b for _, own, _ in posts for b in own], gathered, subject.claim), clock)
    each = ranked(gathered, [], "each")[:1] if clock == "whole" else []
    new = (one for one in each if one.repro not in [known.repro for known in found])
    return [*found, *(replace(one, number=len(found) + 1, compares_statements=True) for one in new)]


def read(thread: Thread, asked_at: int | None, order: Order, fetch: Fetch | None = None) -> Reading:
    """`asked_at` is the post that gave the command: nothing added or edited after it is taken."""
    (visible, remarks), author = _visible(thread, asked_at), thread.posts[0].author
    posts: Posts = [(at, blocks_of(thread.posts[at].body), thread.posts[at].author == author) for at in visible]
    gathered, links, problems = _gathered(thread, posts, asked_at, fetch)
    subject = _subject(thread, posts, order)
    chosen = _as_asked(_options(subject, gathered, posts, order, _title(thread)), order.overrides)
    return replace(
        subject,
        options=tuple(replace(one, origin=_place(thread.posts[one.post], one.post)) for one in chosen),
        kernels=tuple(dict.fromkeys(text.strip() for text in gathered.kernels)),
        links=tuple(links),
        about_the_thread=(*remarks, *problems),
    )
