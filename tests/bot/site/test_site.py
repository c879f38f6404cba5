"""The service's pages in a real browser, over a real database that the tests fill directly."""

import json
import re
import threading
import time
from types import SimpleNamespace

import pytest
import requests

from bot.replies.comment import reply
from bot.replies.page import report_page
from bot.replies.place import Place
from bot.replies.view import view_of
from bot.service.fleet import Runner
from bot.site import visibility
from bot.site.history_page import history_charts
from bot.watch.state import Point
from bot.watch.watch_list import WatchList
from runner.formats.job import Repro, Variant, Versus
from runner.formats.problem import Problem
from runner.formats.report import (
    BuildUsed,
    Checked,
    Culprit,
    Failure,
    KernelChange,
    Report,
    Searched,
    Suite,
    SuspectOutcome,
    Workaround,
)
from tests.bot.replies.test_snapshots import BAD, CULPRIT, GUILTY, REPORTS, latency, recorded, report
from tests.support.github import REPO, TOKEN
from tests.support.site import PASSWORD, Site
from tests.support.waiting import until


@pytest.fixture
def site(github, history, request):
    is_postgres = getattr(request, "param", None) == "postgres"
    made = Site(github, history, **{"database_url": request.getfixturevalue("postgres").url} if is_postgres else {})
    yield made
    made.server.shutdown()


on_both_databases = pytest.mark.parametrize("site", ["sqlite", "postgres"], indirect=True)


def test_several_suites_are_named_and_the_worst_is_the_heading(site, page):
    fine = report("no_change", 1.0)
    page.goto(site.ask(fine, report("slower", 2), None).url)
    assert "2× slower" in page.inner_text("h1")
    assert re.findall(r"suite (s\d)\s+(\w+)", page.inner_text("#parts")) == [
        ("s1", "Reproduced"),
        ("s2", "Waiting"),
        ("s0", "Not"),
    ]
    site.run((asked := site.ask(fine, None)).jobs[1], stage="Comparing `a` with `b`")
    page.goto(asked.url)
    assert page.inner_text("h1") == "Being measured now." and "Comparing a with b" in page.inner_text("#part-1")
    assert page.locator("script").count() == 1
    site.cancel(asked)
    page.goto(asked.url)
    assert page.inner_text("h1").startswith(
        "1 of 2 jobs were cancelled."
    ) and "The label was removed." in page.inner_text("#part-1")
    assert page.locator("script").count() == 0
    page.goto(site.ask(REPORTS["failed"]()).url)
    assert "did not run" in page.inner_text("h1") and "timm" in page.inner_text("section")


@on_both_databases
def test_an_old_job_is_found_among_many(site, page):
    site.ask(
        report("slower", culprits=(CULPRIT.model_copy(update={"title": "a < b & c_d"}),)), title="Softmax & 100% <b>"
    )
    site.cancel(site.ask(None))
    for _ in range(198):
        site.ask(Report.failed(Problem("no_repro")))
    site.ask(None, None), site.run(site.ask(None).jobs[0], stage="Fetching"), site.ask(None)

    def listed():
        return [link.get_attribute("href").removeprefix("jobs/") for link in page.locator("#recent a.job").all()]

    page.goto(site.url)
    assert re.findall(r"position \d|Running(?=\.)", page.inner_text("#queue")) == [
        "position 1",
        "Running",
        "position 2",
    ]
    assert len(listed()) == 50 and re.search(r"20\d\d-\d\d-\d\d \d\d:\d\d UTC", page.inner_text("#recent"))
    page.click("text=Next page")
    assert listed() == [str(number) for number in range(150, 100, -1)]
    page.fill("[name=q]", "SOFTMAX 100%")
    page.click("button")
    assert listed() == ["1"] and "Softmax & 100% <b>" in (text := page.inner_text("#recent")) and "a < b & c_d" in text
    page.fill("[name=q]", "")
    page.select_option("[name=result]", "cancelled")
    page.click("button")
    assert listed() == ["2"]
    page.goto(f"{site.url}/?until=2001-01-01")
    assert listed() == []
    answer = requests.get(site.url, {"page": "x"})
    assert answer.status_code == 400 and "page" in answer.text


def test_the_page_has_all_findings_of_the_comment_with_links_and_charts(site, page):
    same = [
        KernelChange(status="same", before=(f"k{n}",), after=(f"k{n}",), before_us=900, after_us=901) for n in range(40)
    ]
    tried = [{"place": 0, "label": "aaaaaaa", "ratios": [1, 1.01]}, {"place": 5, "label": "ccccccc", "ratios": [1.5]}]
    found = report(
        "slower",
        culprits=(CULPRIT, Culprit(commit=BAD, pr=8, title="The second", ratio=1.2)),
        suspects=(SuspectOutcome(label="#3", outcome="cleared"),),
        kernels=(*same, KernelChange(status="added", before=(), after=("the_guilty_one",), after_us=50)),
        searches=(Searched(metric="latency", unit="commit", tried=tried),),
    )
    found = found.model_copy(update={"metrics": (found.metrics[0].model_copy(update={"better": "higher"}),)})
    page.goto((asked := site.ask(found)).url)
    text = page.inner_text("body")
    for words in ("The second", "is cleared", "higher is better", "µs"):
        assert words in text and words in reply(found, Place())
    assert all(paragraph.text.replace("`", "") in text for paragraph in view_of(found, Place()).paragraphs)
    assert not re.search(r"\bus\b", page.text_content("body"))
    assert page.inner_text("table.kernels td >> nth=0") == "the_guilty_one"
    assert (page.locator("table.metrics circle").count(), page.locator(".search circle").count()) == (8, 3)
    assert page.text_content(".search .marker") == "ccccccc"
    links = set(page.eval_on_selector_all("a", "all => all.map(a => a.href)"))
    assert {
        f"{site.github.url}/{REPO}/{path}" for path in (f"issues/{asked.ticket.number}", "pull/7", f"commit/{GUILTY}")
    } <= links


@on_both_databases
def test_the_page_of_an_account_has_its_bars_its_flames_its_traces_and_the_kernels_code(site, page):
    page.goto(site.ask(recorded("register_spills")).url)
    before, after = (box.bounding_box()["width"] for box in page.locator("figure.account rect.part0").all())
    assert 4 < after / before < 5 and "warps 16 → 1" in page.text_content("table.account")
    assert "_rms_norm: 179 µs → 800 µs" in page.text_content("svg.flames")
    assert "ld.global.v4" in page.text_content("details:has(summary:has-text('PTX of')) >> nth=0")
    with page.expect_download() as download:
        page.click("text=the trace after")
    events = json.loads(download.value.path().read_text())["traceEvents"]
    assert {"Python", "GPU"} <= {e["args"]["name"] for e in events if e["ph"] == "M"}
    assert any(event["name"] == "_rms_norm" and event["dur"] > 700 for event in events)


def test_a_job_that_waits_for_an_offline_runner_names_it(site):
    site.fleet.runners = [Runner("gone", "0gpu", "A machine", 0, None, {}, False, False)]
    assert "which is offline" in requests.get(site.ask(None).url).text


def test_a_history_marks_a_step_on_its_own_metric_and_in_that_metrics_direction():
    metrics = ("speed", "tokens/s", "higher"), ("load", "ms", "lower")
    points = [
        Point(n, name, "", "a machine", f"t{n}", n, str(n) * 40, None, 10, unit, better, 0)
        for n in (1, 2)
        for name, unit, better in metrics
    ]
    step = SimpleNamespace(tick="t2", variant="", slower={"speed": 0.8}, regression=1)
    assert [[marker.label for marker in chart.markers] for _, chart in history_charts(points, [step])] == [
        ["-20.0%"],
        [],
    ]


def a_suite():
    rows = [latency(3, "slower"), latency(0.5, "faster"), *[latency(1.01, "no_change")] * 48]
    named = (row.model_copy(update={"name": f"benchmarks/test_ops.py::test_op[{at}]"}) for at, row in enumerate(rows))
    return report("slower", metrics=tuple(named), suite=Suite(total=50, ruled_out=0.08, new=("test_new",)))


@on_both_databases
def test_a_suite_shows_what_moved_and_folds_the_rest(site, page):
    page.goto(site.ask(a_suite()).url)
    assert page.inner_text("h1").startswith("1 slower, 1 faster, 48 not seen to move")
    rows = page.locator("table.metrics tbody tr")
    assert (rows.count(), rows.filter(visible=True).count()) == (50, 2)


def test_the_labels_of_a_charts_axis_can_be_seen(site, page):
    tried = [{"place": at, "label": f"c{at}", "ratios": (ratio,)} for at, ratio in enumerate((1, 2))]
    search = Searched(metric="latency", unit="commit", tried=tried)
    page.set_content(report_page(report("slower", culprits=(CULPRIT,), searches=(search,)), Place()))
    (label := page.locator("figure.tall text.quiet", has_text="2.00×")).scroll_into_view_if_needed()
    on_top = "e => { const b = e.getBoundingClientRect(); return document.elementFromPoint(b.x + 9, b.y + 6) === e }"
    assert label.evaluate(on_top)


def test_a_report_reads_as_verdict_reason_culprit_workaround_and_evidence(site, page):
    found = Workaround(setting="FAST=1", ratio=0.7, share=0.9, results=Checked(outcome="same", summary=""))
    page.goto(site.ask(recorded("register_spills").model_copy(update={"workarounds": (found,)})).url)
    assert page.locator("article h2").all_inner_texts() == ["Why", "The culprit", "Until it is fixed", "The evidence"]
    assert "− before" in page.inner_text("table.code") and "+ after" in page.inner_text("table.code")


@on_both_databases
def test_a_verdict_with_nothing_below_it_is_still_the_largest_text(site, page):
    page.set_content(report_page(report("slower", culprits=(CULPRIT,)), Place()))
    verdict, section = page.eval_on_selector_all("h1, h2", "all => all.map(e => getComputedStyle(e).fontSize)")[:2]
    assert float(verdict.removesuffix("px")) > float(section.removesuffix("px"))


def test_a_job_is_found_by_its_number_its_address_its_date_a_commit_or_an_accented_word(site):
    wanted = site.ask(report("slower", culprits=(CULPRIT,)), title="Überprüfung à Straße").ticket
    for _ in range(11):
        site.ask(Report.failed(Problem("no_repro")), title=f"Like #{wanted.number}0")

    def found(query):
        return [int(number) for number in re.findall(r'href="jobs/(\d+)"', requests.get(site.url, {"q": query}).text)]

    address = f"https://github.com/{REPO}/issues/{wanted.number}#issuecomment-77"
    for query in (
        f"#{wanted.number}",
        f"{REPO}#{wanted.number}",
        address,
        GUILTY[:9].upper(),
        "ÜBERPRÜFUNG",
        "strasse",
    ):
        assert found(query) == [wanted.id], query
    for spelling in ("%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%d %B %Y", "%b %d, %Y"):
        assert found(time.strftime(f"{spelling} straße", time.gmtime(wanted.created))) == [wanted.id], spelling
    assert found("2001-01-01") == found("2026-99-99") == found(f"other/repo#{wanted.number}") == found("_") == []


def test_a_live_page_follows_its_job_and_keeps_open_what_the_reader_opened(site, page):
    page.clock.install()
    asked = site.ask(report("slower"), None)
    page.goto(asked.url)
    page.click("text=The command that ran")
    site.run(asked.jobs[1], stage="Fetching")
    page.clock.run_for(5000)
    page.wait_for_selector("text=Fetching")
    assert page.locator("details[open] summary").all_inner_texts() == ["The command that ran"]


def test_a_versus_job_shows_both_commands_while_it_waits_and_after(site):
    commands = "python a.py --flash", "python a.py --math"
    job = site.job.model_copy(update={"question": Versus(variants=tuple(Variant(command=c) for c in commands))})
    sides = zip(("before", "after"), commands, strict=True)
    done = report("slower", builds=tuple(BuildUsed(side=s, kind="installed", variant=s, command=c) for s, c in sides))
    for found in (None, done):
        assert all(command in requests.get(site.ask(found, job=job).url).text for command in commands)


@on_both_databases
def test_the_watch_list_says_what_is_slow_now_by_how_much_since_when_and_why(site, page):
    site.watch("steady")
    site.watch("mended", (10, 15, 10), recorded("register_spills"), recovered="v2.1")
    site.watch("slow and paused", (10, 15), recorded("register_spills"), paused="It printed no metric.")
    page.goto(f"{site.url}/watch")
    first, second, third = page.locator("#benchmarks tbody tr").all_inner_texts()
    told = (
        "Slower",
        "Paused",
        "50% slower",
        time.strftime("%Y-%m-%d", time.gmtime()),
        "Be careful",
        "warps",
        "no metric",
    )
    assert all(words in first for words in told) and "as measured at v2.1" in second and "Steady" in third
    assert page.locator(".tile b").all_inner_texts() == ["1", "1", "0", "1", "1"]
    page.click("text=1 recovered")
    assert page.locator("#benchmarks a.job").all_inner_texts() == ["mended"]
    for with_its_history, links in ((False, 1), (True, 0)):
        WatchList(site.store, REPO).remove("slow and paused", with_its_history=with_its_history)
        page.goto(f"{site.url}/regressions/2")
        assert "no longer watched" in page.inner_text("#benchmarks") and page.locator("#benchmarks a").count() == links


def test_pages_do_not_wait_for_a_github_that_hangs_and_stay_closed_meanwhile(site, monkeypatch):
    site.watch("the secret name")
    route, release = site.github._route, threading.Event()
    monkeypatch.setattr(site.github, "_route", lambda *asked: release.wait() and route(*asked))
    try:
        text = requests.get(f"{site.url}/watch", timeout=20).text
    finally:
        release.set()
    assert "secret name" not in text and "GitHub has not answered" in text
    until(lambda: "secret name" in requests.get(f"{site.url}/watch").text)


def test_an_unknown_address_gets_a_page_with_a_way_on(site):
    answer = requests.get(f"{site.url}/no/such/page")
    assert answer.status_code == 404 and 'href="../../"' in answer.text and "sign-in" in answer.text


def brightness(page, selector, style):
    colour = page.eval_on_selector(selector, f"element => getComputedStyle(element).{style}")
    return sum(map(int, re.findall(r"\d+", colour)[:3])) / 3


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (375, "dark")])
def test_pages_fit_a_laptop_and_a_phone_in_either_theme(site, page, width, scheme):
    page.set_viewport_size({"width": width, "height": 800})
    page.emulate_media(color_scheme=scheme)
    asked = site.ask(REPORTS["kernels"](), REPORTS["measured"](), recorded("register_spills"), title="x" * 200)
    site.watch("y" * 80, (10, 15), recorded("register_spills"), paused="It printed no metric.")
    paths = ("", "watch", "watch/1", "regressions/1", "nowhere")
    for address in (*(f"{site.url}/{path}" for path in paths), site.ask(a_suite()).url, asked.url):
        page.goto(address)
        rights = page.eval_on_selector_all(
            "td, svg:not(svg svg), pre", "all => all.map(e => e.getBoundingClientRect().right)"
        )
        assert max(rights, default=0) <= width and page.evaluate("document.documentElement.scrollWidth") <= width
    assert (brightness(page, "body", "backgroundColor") < 60) == (scheme == "dark")
    assert abs(brightness(page, "td.new .n", "color") - brightness(page, "td.new", "backgroundColor")) > 120
    assert page.locator("table.metrics svg").first.bounding_box()["width"] > 250


@pytest.mark.parametrize("is_delivered", [True, False])
def test_a_repository_made_private_closes_its_old_pages(site, monkeypatch, is_delivered):
    monkeypatch.setattr(visibility, "_TRUSTED_S", 1000 * is_delivered)
    asked = site.ask(report("slower"), title="The hidden title")
    assert requests.get(asked.url).status_code == 200 and "The hidden title" in requests.get(site.url).text
    site.github.make_private(is_delivered)
    front = requests.get(site.url).text
    assert "hidden title" not in front and REPO not in front and 'href="./sign-in"' in front
    assert "private repository" not in requests.get(site.url, {"q": "hidden"}).text
    assert [requests.get(url).status_code for url in (asked.url, f"{site.url}/sign-in")] == [401, 401]
    assert "The hidden title" in requests.get(f"{site.url}/sign-in", auth=("", PASSWORD)).text
    site.github.faults.append(("GET", "^/$", "5xx"))
    assert requests.get(asked.url).status_code == 401


def test_secrets_are_blanked_wherever_a_page_would_show_them(site):
    secrets = [TOKEN, "ghp_" + "a1" * 18, "hunter2.hunter!", "the-db-password"]
    command = "A={} B={} MY_API_KEY={} python bench.py --db postgres://me:{}@db/x --max-tokens 12345678".format(
        *secrets
    )
    repro = Repro(command=command, files={"bench.py": f"# {command}"})
    done = report("slower", repro=repro, logs={"after": command}, failure=Failure(side=None, message=command))
    asked = [site.ask(found, title=command, job=site.job.model_copy(update={"repro": repro})) for found in (done, None)]
    for address in (site.url, *(one.url for one in asked)):
        text = requests.get(address).text
        assert "[secret]" in text and "--max-tokens 12345678" in text and not any(secret in text for secret in secrets)
