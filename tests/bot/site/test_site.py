"""The service's pages in a real browser, over a real database that the tests fill directly."""

import json
import re
import threading
from types import SimpleNamespace

import pytest
import requests
from werkzeug.serving import make_server

from bot.github.client import GitHub
from bot.replies.comment import reply
from bot.replies.view import Place, view_of
from bot.service.answers import Answers
from bot.service.app import create_app
from bot.service.fleet import Fleet, Runner
from bot.service.request import request_in
from bot.service.ticket_store import Plan, TicketStore
from bot.settings import Settings
from bot.site import visibility
from bot.site.history_page import history_charts
from bot.watch.state import Point
from runner.formats.job import Repro
from runner.formats.problem import Problem
from runner.formats.report import Culprit, Failure, KernelChange, Report, Searched, SuspectOutcome
from tests.bot.replies.test_snapshots import BAD, CULPRIT, GUILTY, REPORTS, recorded, report
from tests.support.github import REPO, SECRET, TOKEN

PASSWORD = "the-status-password"


class Site:
    def __init__(self, github, history):
        self.github, self.job = github, history.job(history.first, history.first)
        self.settings = Settings(
            webhook_secret=SECRET, github_token=TOKEN, github_api_url=github.url, repos=REPO, status_password=PASSWORD
        )
        self.store, self.fleet = TicketStore.open(self.settings), Fleet(None, 10)
        app = create_app(self.settings, self.store, GitHub(self.settings), self.fleet, lambda: None)
        self.server = make_server("127.0.0.1", 0, app, threaded=True)
        self.url = f"http://127.0.0.1:{self.server.port}"
        github.hook = f"{self.url}/webhook"
        threading.Thread(target=self.server.serve_forever, daemon=True).start()

    def ask(self, *reports, title="It got slower", job=None):
        """A request with one job for each report. A job whose report is None has not finished."""
        name, payload = self.github.comment(self.github.open_issue("", title), "@perfbot repro", deliver=False)
        self.store.accept(request_in(name, json.loads(payload), "perfbot", "perf-bench"))
        self.count = getattr(self, "count", 0) + 1
        self.store.update(self.count, verb="repro")
        ticket = self.store.ticket(self.count)
        self.store.move(
            ticket, "queued", plans=[Plan(job or self.job, f"the suite `s{n}`") for n in range(len(reports))]
        )
        for row, found in zip(rows := self.store.jobs_of(ticket.id), reports, strict=True):
            if found:
                self.store.finish(row.id, found)
        if all(reports):
            Answers(self.settings).conclude(self.store, ticket)
        return SimpleNamespace(ticket=ticket, jobs=rows, url=f"{self.url}/jobs/{ticket.id}")

    def run(self, row, **progress):
        self.fleet.runners = [Runner("one", "0gpu", "A machine", 0, row.workflow, progress, True, False)]

    def cancel(self, asked):
        answer = Answers(self.settings).of_message(asked.ticket, "title_cancelled", "The label was removed.")
        self.store.move(asked.ticket, "cancelled", answer)


@pytest.fixture
def site(github, history):
    made = Site(github, history)
    yield made
    made.server.shutdown()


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
    assert page.locator("meta[http-equiv=refresh]").count() == 1
    site.cancel(asked)
    page.goto(asked.url)
    assert page.inner_text("h1").startswith(
        "1 of 2 jobs were cancelled."
    ) and "The label was removed." in page.inner_text("#part-1")
    assert page.locator("meta[http-equiv=refresh]").count() == 0
    page.goto(site.ask(REPORTS["failed"]()).url)
    assert "did not run" in page.inner_text("h1") and "timm" in page.inner_text("section")


def test_an_old_job_is_found_among_many(site, page):
    site.ask(
        report("slower", culprits=(CULPRIT.model_copy(update={"title": "a < b & c_d"}),)), title="Softmax & 100% <b>"
    )
    site.cancel(site.ask(None))
    for _ in range(60):
        site.ask(Report.failed(Problem("no_repro")))
    site.ask(None, None), site.run(site.ask(None).jobs[0], stage="Fetching"), site.ask(None)

    def listed():
        return page.locator("#recent td:first-child a").all_inner_texts()

    page.goto(site.url)
    assert re.findall(r"position \d|Running", page.inner_text("#queue")) == ["position 1", "Running", "position 2"]
    assert len(listed()) == 50 and re.search(r"20\d\d-\d\d-\d\d \d\d:\d\d UTC", page.inner_text("#recent"))
    page.click("text=Next page")
    assert listed() == [str(number) for number in range(12, 0, -1)]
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


def brightness(page, selector, style):
    colour = page.eval_on_selector(selector, f"element => getComputedStyle(element).{style}")
    return sum(map(int, re.findall(r"\d+", colour)[:3])) / 3


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (375, "dark")])
def test_pages_fit_a_laptop_and_a_phone_in_either_theme(site, page, width, scheme):
    page.set_viewport_size({"width": width, "height": 800})
    page.emulate_media(color_scheme=scheme)
    asked = site.ask(REPORTS["kernels"](), REPORTS["measured"](), recorded("register_spills"), title="x" * 200)
    for address in (site.url, asked.url):
        page.goto(address)
        rights = page.eval_on_selector_all(
            "td, svg:not(svg svg), pre", "all => all.map(e => e.getBoundingClientRect().right)"
        )
        assert max(rights) <= width and page.evaluate("document.documentElement.scrollWidth") <= width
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
