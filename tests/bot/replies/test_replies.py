import json
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import templates
from benchmarks.scale import many_kernels
from bot.replies import safety
from bot.replies.comment import reply
from bot.replies.page import report_page
from bot.replies.place import Place
from runner.causes import saved
from runner.compare.objections import Objection
from runner.formats.report import Report
from tests.support.projects import SAMPLES

STORED = (SAMPLES / "format1/report.json").read_text()
HOSTILE = (
    "@someone @pytorchbot merge\n/close\n``` </details><script>window.owned=1</script><img src=x"
    " onerror=window.owned=1> | [a](http://b)"
)


def hostile_report():
    """Every text that a repro, a commit or a runner can choose."""
    document = json.loads(STORED)
    document["metrics"][0]["name"] = document["culprits"][0]["title"] = document["culprits"][0]["patch"] = HOSTILE
    document["cause"]["summary"] = document["repro"]["command"] = document["culprits"][0]["hunks"][0]["file"] = HOSTILE
    document["kernels"][0] |= {"before": [HOSTILE], "diff": f"--- a\n+++ b\n+{HOSTILE}", "findings": [HOSTILE]}
    return Report.load(
        document
        | {
            "notes": [HOSTILE],
            "logs": {"after": HOSTILE},
            "failure": {"side": None, "message": HOSTILE, "log": HOSTILE},
        }
    )


def test_strangers_text_stays_text_in_a_comment():
    text = reply(hostile_report(), Place())
    html = MarkdownIt("commonmark").enable("table").render(text)
    assert not re.search(r"@someone|@pytorchbot|^/close", text, re.MULTILINE)
    assert not re.search(r"<script|<img|http://b\"", html) and html.count("<details>") == html.count("</details>") == 4


@given(
    st.lists(
        st.sampled_from(["`", "```", "\n", "@a", "<b>", "\\", "~~~", "\r", "[x](y)", " "]) | st.text(max_size=3)
    ).map("".join)
)
def test_nothing_leaves_a_fence_or_becomes_markup(text):
    assert [token.type for token in MarkdownIt().parse(safety.fenced(text) + "\nafter")][:2] == [
        "fence",
        "paragraph_open",
    ]
    inline = MarkdownIt().parseInline("So " + safety.prose(text))[0].children
    assert {token.type for token in inline} <= {"text", "code_inline"}


def test_two_thousand_kernels_fit_worst_first_and_the_rest_is_counted():
    changes = saved.diff(many_kernels(2000, changed=False), many_kernels(2000, changed=True)).kernels
    kernels = [
        k.model_copy(update={"group": at, "before_us": 1.0, "after_us": 2.0 + at}) for at, k in enumerate(changes)
    ]
    text = reply(Report.load(json.loads(STORED)).model_copy(update={"kernels": kernels}), Place())
    assert len(text.encode()) < 60_000 and "1,985 smaller changes" in text
    assert text.index(kernels[-1].before[0]) < text.index(kernels[-2].before[0])


def test_the_page_plots_diffs_and_runs_nothing_in_a_real_browser(page, tmp_path):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    (file := tmp_path / "report.html").write_text(report_page(hostile_report(), Place()))
    page.goto(file.as_uri())
    assert "slower" in page.inner_text("h1") and "<script>" in page.inner_text("body")
    assert page.locator("svg circle").count() >= 10 and page.locator("svg rect").count() >= 10
    old, new = (page.locator(f"table.code td.{side}:visible").last.bounding_box() for side in ("old", "new"))
    assert old["x"] + old["width"] <= new["x"] + 1
    assert (page.evaluate("window.owned"), page.locator("img, script").count(), asked) == (None, 0, [file.as_uri()])


def test_every_sentence_is_used_and_every_used_one_exists():
    root = Path(templates.__file__).parents[1]
    source = "".join(
        path.read_text() for package in ("perfbot", "bot", "runner") for path in (root / package).rglob("*.py")
    )
    source += "".join(
        path.read_text() for folder in ("pages", "replies") for path in (root / "templates" / folder).glob("*.*")
    )
    source += "".join(templates.sentences().values()).replace("'", '"')
    kinds = {object.__new__(kind).kind for kind in Objection.__subclasses__()}
    assert {*re.findall(r'(?:say|Problem|Message)\(\s*"(\w+)"', source), *kinds} <= set(templates.sentences())
    families = tuple(re.findall(r'\bf"([a-z]+_)\{', source))
    assert [
        key for key in templates.sentences().keys() - kinds if f'"{key}"' not in source and not key.startswith(families)
    ] == []


@pytest.mark.parametrize("text", ["GH-4242", "gh-4242", "#4242", "a/b#4242"])
def test_a_reference_in_a_users_text_does_not_link(text):
    assert not re.search(r"(?i)(gh-|#)\d", safety.prose(f"see {text}"))


def test_a_culprit_is_called_partial_only_when_the_noise_allows_it():
    def text(interval, highest=1.7):
        document = json.loads(STORED)
        document["metrics"][0] |= {"ratio": 2.0, "interval": interval}
        document["cause"] |= {"commit": document["culprits"][0]["commit"]}
        document["culprits"][0] |= {"ratio": 1.6, "highest_ratio": highest, "hunk_share": 1.0}
        return reply(Report.load(document), Place())

    assert "wins part of it back (68% of the slowdown)" in text([1.9, 2.1])
    assert "may be all of it" in text([1.9, 2.1], highest=2.3)
    assert "only part of" in text([1.9, 2.1]) and "only part of" not in text([1.9, 2.1], highest=2.3)
    assert "may be all of it" in text([1.4, 2.9]) and "(1.40× to 2.90×)" in text([1.4, 2.9])


def test_a_range_shortens_commits_and_leaves_versions_whole():
    def narrowed(good, bad):
        return reply(
            Report.load(json.loads(STORED) | {"repo": None, "range": {"good": good, "bad": bad, "size": 3}}), Place()
        )

    assert f"three commits after `{'a' * 12}`, up to `{'b' * 12}`" in narrowed("a" * 40, "b" * 40)
    nightlies = "2.9.0.dev20250801", "2.9.0.dev20250804"
    assert "three versions after `{}`, up to `{}`".format(*nightlies) in narrowed(*nightlies)
