"""Render HTML pages. Each is self-contained, and its one script keeps a live page up to date."""

import base64
import functools
import hashlib
import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

import jinja2
from markdown_it import MarkdownIt
from markupsafe import Markup, escape
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name

import templates
from bot.replies import accounts, charts
from bot.replies.place import Place
from bot.replies.view import view_of
from runner.formats.report import Diff, KernelChange, Report

_MOST_DIFFS = 60


@dataclass(frozen=True)
class DiffLine:
    kind: str  # same, changed or gap
    before: Markup | None
    after: Markup | None


def side_by_side(change: KernelChange) -> Iterator[DiffLine]:
    lexer = get_lexer_by_name("cpp" if re.search(r";$", change.diff, re.MULTILINE) else "python", stripnl=False)
    formatter = HtmlFormatter(nowrap=True)

    @functools.cache
    def coloured(line: str | None) -> Markup | None:
        return None if line is None else Markup(highlight(line[1:400], lexer, formatter).rstrip("\n"))

    for is_edit, run in itertools.groupby(change.diff.split("\n")[2:], key=lambda line: line.startswith(("+", "-"))):
        lines = list(run)
        if is_edit:
            sides = ([line for line in lines if line.startswith(mark)] for mark in "-+")
            yield from (DiffLine("changed", coloured(old), coloured(new)) for old, new in itertools.zip_longest(*sides))
        else:
            for line in lines:
                yield (
                    DiffLine("gap", escape(line), None)
                    if line.startswith("@@")
                    else DiffLine("same", coloured(line), coloured(line))
                )


def _sentence(text: str, links: Mapping[str, str] | None = None) -> Markup:
    """Code spans and the numbers of pull requests become links where `links` has them."""

    def marked(part: str) -> Markup:
        name = part.strip("`")
        shown = Markup("<code>{}</code>").format(name) if name != part else escape(part)
        return Markup('<a href="{}">{}</a>').format(links[name], shown) if links and name in links else shown

    return Markup("").join(
        marked(part) if at % 2 else part for at, part in enumerate(re.split(r"(`[^`]+`|#\d+)", text))
    )


def _markdown(text: str) -> Markup:
    """A reply of perfbot's own, with its folded parts laid open. Any other HTML in it stays text."""
    parser = MarkdownIt("commonmark", {"html": False}).enable("table").disable(["image", "autolink"])
    shown = re.sub(r"<p>&lt;details&gt;&lt;summary&gt;(.*?)&lt;/summary&gt;</p>", r"<h3>\1</h3>", parser.render(text))
    return Markup(shown.replace("<p>&lt;/details&gt;</p>", ""))


@functools.cache
def _asset(name: str) -> Markup:
    return Markup((templates.FOLDER / "pages" / name).read_text("utf-8"))


def policy() -> str:
    """The content security policy. It admits the one script by its hash."""
    digest = base64.b64encode(hashlib.sha256(_asset("live.js").encode()).digest()).decode()
    script = f"script-src 'sha256-{digest}'; connect-src 'self'"
    return f"default-src 'none'; style-src 'unsafe-inline'; img-src data:; {script}"


def _colours(style: str) -> Markup:
    return Markup("\n".join(HtmlFormatter(style=style).get_token_style_defs(".code")))  # type: ignore[no-untyped-call]


@functools.cache
def _environment() -> jinja2.Environment:
    env = templates.environment(html=True)
    env.filters.update(sentence=_sentence, markdown=_markdown, side_by_side=side_by_side)
    env.filters.update(runs_chart=charts.runs_chart, search_chart=charts.search_chart, charted=charts.charted_kernels)
    env.filters.update(sizes_chart=charts.sizes_chart)
    env.filters.update(moment=lambda seconds: datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M UTC"))
    env.globals.update(light_syntax=_colours("default"), dark_syntax=_colours("github-dark"), root=None)
    env.globals.update(asset=_asset, policy=policy, is_live=False)
    env.globals.update(table_of=accounts.table_of, boxes_of=accounts.boxes_of, trace_address=accounts.trace_address)
    return env


def render(name: str, /, **facts: object) -> str:
    return _environment().get_template(f"pages/{name}.html").render(facts, most_diffs=_MOST_DIFFS)


def report_page(report: Report, place: Place) -> str:
    return render("report", view=view_of(report, place))


def diff_page(diff: Diff) -> str:
    return render("diff", diff=diff)
