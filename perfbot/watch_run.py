"""`perfbot watch run`: one tick, whose jobs run in this process."""

import sys
from collections.abc import Callable, Sequence

from bot.database import Row
from bot.github.client import GitHub
from bot.replies.comment import regression_reply
from bot.replies.place import Place
from bot.service.announcements import Announcer
from bot.service.outbox import Outbox
from bot.service.preconditions import check_settings
from bot.settings import Settings
from bot.watch.regressions import regression
from bot.watch.ticks import Ticks, tick_at
from perfbot import measuring
from perfbot.watch_list import Opened
from perfbot.working_folder import WorkingFolder
from runner.formats.problem import Problem
from runner.formats.stored import Document
from templates import say


def _work_off(opened: Opened, by_owner: dict[bool, Settings]) -> tuple[set[str], list[Document], bool]:
    """Run all that is due. Returns the names that were measured, the faults, and whether the user stopped it."""
    repo, ticks = opened.list.repo, Ticks(opened.db)
    terminal = WorkingFolder.of(opened.location).terminal(None, ())
    measured, faults, is_cut_short = set[str](), list[Document](), False
    while not is_cut_short and (due := next(iter(ticks.due([repo])), None)):
        print(
            say("watch_measuring", name=due.row.name, variant=due.task.variant, stage=due.task.stage), file=sys.stderr
        )
        job = ticks.job_for(due)
        job = job if job.repro.from_thread else job.model_copy(update={"terminal": terminal})
        report = measuring.run(job, by_owner[not job.repro.from_thread], is_one_of_many=True)
        if not (is_cut_short := report.stopped == "cancelled") and (outcome := ticks.take(due, report)):
            for point in outcome.points[:3]:
                print(say("watch_point", point=point), file=sys.stderr)
            measured |= {due.row.name} if outcome.points else set()
            faults += [{"name": due.row.name, "reason": outcome.fault}] if outcome.fault else []
    return measured, faults, is_cut_short


def run(revision: str, opened: Opened, settings_for: Callable[..., Settings], *, post: bool) -> None:
    """Whatever an interrupted tick left undone is done first."""
    repo, ticks = opened.list.repo, Ticks(opened.db)
    if post:
        check_settings(opened.settings, has_webhook=False)
        if not opened.settings.serves(repo):
            raise Problem("cannot_post_news", repo=repo)
    listed = opened.list.entries()
    by_owner = {
        is_own: settings_for(own_command=is_own) for is_own in {not e.benchmark.repro.from_thread for e in listed}
    }
    tick = tick_at(opened.resolver(), revision, ticks.commits(repo))
    had_points = ticks.measured_at(repo, tick)
    ticks.plan(repo, tick)
    measured, faults, is_cut_short = _work_off(opened, by_owner)
    news = [item for item in ticks.untold([repo]) if item.id > int(opened.db.fact(f"shown {repo}") or 0)]
    document, texts = _told(news, opened)
    for reason in dict.fromkeys(fault["reason"] for fault in faults):
        texts.append(say("watch_fault", names=[f["name"] for f in faults if f["reason"] == reason], text=reason))
    left_open = [
        {"name": row.name, "reason": text} for row in opened.list.rows() if (text := row.state.get("not_judged"))
    ]
    texts += [say("news_not_judged", name=one["name"], text=one["reason"]) for one in left_open]
    paused = [row.name for row in opened.list.rows() if row.paused]
    accounted_for = {*measured, *paused, *(fault["name"] for fault in faults)}
    rest = set() if is_cut_short else {entry.name for entry in listed} - accounted_for
    counts = {"listed": len(listed), "measured": len(measured), "found": len(document["regressions"])}
    counts |= {"paused": len(paused), "earlier": len(rest & had_points), "taken": len(rest - had_points)}
    texts.append(say("watch_ran", repo=repo, revision=tick.revision.label, **counts))
    document |= {
        "revision": tick.revision.version or tick.revision.commit,
        "measured": sorted(measured),
        "not_run": faults,
        "not_judged": left_open,
    }
    opened.show(document, "\n\n".join(texts))
    if post:
        Announcer(opened.settings, opened.db).announce()
        if not Outbox(opened.settings, opened.db, GitHub(opened.settings)).send_all():
            raise Problem("event_unfinished")
    if news:  # it stays untold, since a service on this database may still have to post it
        opened.db.set_fact(f"shown {repo}", str(news[-1].id))
    sys.exit(130 if is_cut_short else 1 if faults and not measured else 0)


def _told(news: Sequence[Row], opened: Opened) -> tuple[Document, list[str]]:
    """As JSON, and as text."""
    found = list(filter(None, (regression(opened.db, item.regression) for item in news if item.kind == "slower")))
    others = [
        item
        for item in news
        if item.kind in ("recovered", "paused")
        or (item.kind == "joined" and item.regression not in {f.id for f in found})
    ]
    document: Document = {
        "regressions": [
            one.report.model_dump(mode="json", exclude={"exhibits"})
            | {"regression": one.id, "benchmarks": [step.name for step in one.steps], "threads": one.threads}
            for one in found
        ],
        **{
            kind: [
                {"name": item.name, "regression": item.regression, "reason": item.text}
                for item in others
                if item.kind == kind
            ]
            for kind in ("joined", "recovered", "paused")
        },
    }
    texts = [regression_reply(one.report, one.steps, Place(location=opened.location)) for one in found]
    return document, texts + [
        say(f"news_{i.kind}", name=i.name, text=i.text, regression=i.regression, thread=None) for i in others
    ]
