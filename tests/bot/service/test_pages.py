import base64
import time

import requests

from tests.support.projects import lib
from tests.support.waiting import until

REPORT = "Slower since #7.\n\n```\npython bench.py\n```"


def test_the_status_page_leads_to_a_jobs_page_and_hides_private_ones(service, github, history, page):
    history.commit(lib(15), "<b>Careful</b> (#7)")
    service.settings["status_password"] = "the-status-password"
    service.start("--label", "h100")
    for github.private in (False, True):
        github.comment(issue := github.open_issue(REPORT), "@perfbot repro")
        assert "[Full report](" in service.answer(issue)
    page.goto(service.url)
    assert "h100" in page.inner_text("#runners") and not page.locator("#queue").count()
    assert "a private repository" in page.inner_text("#recent") and f"#{issue}" not in page.content()
    statuses = [
        requests.get(f"{service.url}/jobs/2", auth=auth).status_code
        for auth in (None, ("", "no"), ("", "the-status-password"))
    ]
    assert statuses == [401, 401, 200]
    page.set_extra_http_headers({"Authorization": "Basic " + base64.b64encode(b":the-status-password").decode()})
    page.goto(service.url)
    page.click("#recent a")
    assert "slower" in page.inner_text("h1") and "<b>Careful</b>" in page.inner_text("body")


def test_a_job_that_cannot_start_has_the_reason_and_the_remedy_on_its_page(service, github):
    service.start("--no-runner")
    github.comment(issue := github.open_issue(REPORT), "@perfbot repro base=no-such-<i>tag head=main")
    assert (remedy := "fetch it if the clone is old") in service.answer(issue)
    text = requests.get(f"{service.url}/jobs/1").text
    assert "no-such-&lt;i&gt;tag" in text and remedy in text.partition("</h1>")[2] and "Full report" not in text


def test_old_jobs_are_forgotten(service, github):
    service.start("--no-runner")
    github.comment(issue := github.open_issue(REPORT), "@perfbot help")
    service.answer(issue)
    assert requests.get(f"{service.url}/jobs/1").status_code == 200
    time.sleep(1)
    service.kill()
    service.settings["retention_days"] = 1e-6
    service.start("--no-runner")
    until(lambda: requests.get(f"{service.url}/jobs/1").status_code == 404)
