"""Where a reply appears, and the addresses of what it names."""

import re
from dataclasses import dataclass
from urllib.parse import quote

from runner.formats.report import Report


@dataclass(frozen=True)
class Place:
    thread: str | None = None  # what to give `perfbot repro` to run it again
    repo: str | None = None  # the thread's repository
    location: str | None = None  # what to give `--repo`
    page: str | None = None  # the full report
    web: str = "https://github.com"
    flags: str = ""  # for running it again, quoted. Never in a posted reply, whose reader should get the safe default
    bot: str | None = None  # its name, where the reader can give it a command


def is_hosted(repo: str | None) -> bool:
    return bool(re.fullmatch(r"[A-Za-z0-9][\w.-]*/[\w.-]+", repo or ""))


def links_of(report: Report, place: Place) -> dict[str, str]:
    """From the text of a code span, or the number of a pull request, to its address."""
    if not is_hosted(report.repo):
        return {}
    home = f"{place.web}/{report.repo}"
    commits = [
        *(culprit.commit for culprit in report.culprits),
        *(build.commit for build in report.builds if not build.is_working_folder),
        *(newest.fixed_by for newest in report.newest),
    ]
    names = {commit[:7]: commit for commit in commits if commit}
    if report.range and report.range.unit == "commit":
        names |= {end[:12]: end for end in (report.range.good, report.range.bad)}
    links = {name: f"{home}/commit/{quote(commit, safe='')}" for name, commit in names.items()}
    for culprit in report.culprits:
        blob = f"{home}/blob/{quote(culprit.commit, safe='')}"
        links |= {f"#{culprit.pr}": f"{home}/pull/{culprit.pr}"} if culprit.pr else {}
        links |= {f"{hunk.file}:{hunk.line}": f"{blob}/{quote(hunk.file)}#L{hunk.line}" for hunk in culprit.hunks}
    return links
