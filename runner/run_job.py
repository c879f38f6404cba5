"""A job in, a report out: the one path that the command line and the queue both take."""

import errno
import functools
import logging
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from runner.builds.store import Store
from runner.compare.plan import Asked
from runner.compare.statistics import Rule
from runner.formats.digest import digest
from runner.formats.events import Event, Measured, Stage, Tell
from runner.formats.job import Job
from runner.formats.message import Message
from runner.formats.problem import Problem, Stopped
from runner.formats.report import Method, Report
from runner.formats.settings import RunnerSettings
from runner.formats.stored import Document
from runner.formats.text import secrets_among, secrets_in
from runner.investigation.bench import Bench
from runner.investigation.findings import Compared, Explained, Finding, Log, NotRun, Results, Tuned
from runner.investigation.investigate import Investigation
from runner.investigation.project import Project, open_repositories
from runner.investigation.readings import best_answer
from runner.investigation.recipes import Recipes
from runner.investigation.report import report_of
from runner.investigation.sweep import for_each_value
from runner.investigation.time_left import Forecast
from runner.repros.localise import gpus_needed
from runner.runs.budget import Budget
from runner.runs.forked import ForkedProcesses
from runner.runs.fresh import FreshProcesses
from runner.runs.journal import Journal
from runner.runs.launcher import Launcher
from runner.runs.runs import Runs
from runner.runs.workspace import Workspace
from runner.sandboxes.choose import open_sandbox
from runner.sandboxes.folders import job_folder
from runner.sandboxes.machine import Machine
from runner.search.found import Confirmed, Left


def run_job(
    job: Job, settings: RunnerSettings, tell: Tell = lambda _: None, cancel: threading.Event | None = None
) -> Report:
    """A job that is cancelled, or spends its budget, reports what it has found. Run again, it goes on from there."""
    budget = Budget(min(settings.budget_s, job.budget_s or settings.budget_s), cancel or threading.Event())
    answer = functools.partial(best_answer, answer=lambda reading: _answer(reading, settings, tell, budget))
    return for_each_value(job, answer).blanked(secrets_of(job, settings))


def _answer(job: Job, settings: RunnerSettings, tell: Tell, budget: Budget) -> Report:
    machine: Machine | None = None
    bench: Bench | None = None

    def report() -> Report:
        return _report(job, settings, log.results, budget, machine, bench)

    def on_finding(finding: Finding) -> None:
        if isinstance(finding, Compared | Confirmed | Explained | Left | Tuned) and log.results.headline:
            tell(forecast.so_far(report(), log.results))

    def on_event(event: Event) -> None:
        tell(event)
        if isinstance(event, Measured) and forecast.is_overdue and log.results.headline:
            tell(forecast.so_far(report(), log.results))

    log, forecast = Log(on_finding), Forecast(budget)
    try:
        machine = Machine(settings.gpus)
        with open_job(job, settings, machine, budget, on_event) as bench:
            log.add(bench.project.repro, *bench.project.notes, *[Message("amd_gpu")] * machine.has_only_an_amd_gpu)
            Investigation(bench, log).answer()
    except Stopped:
        pass  # the budget knows why
    except Problem as problem:
        log.add(NotRun(None, problem))
    except OSError as error:
        key = "disk_full" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "runner_os_error"
        log.add(NotRun(None, Problem(key, error=str(error))))
    return report()


def run_job_or_fail(document: Document, settings: RunnerSettings, tell: Tell, cancel: threading.Event) -> Report:
    """For a caller that owes a thread its answer: even an unreadable job, or a bug, ends in a report."""
    try:
        return run_job(Job.load(document), settings, tell, cancel)
    except Problem as problem:
        return Report.failed(problem)
    except Exception as error:
        logging.getLogger(__name__).exception("job crashed")
        return Report.failed(Problem("runner_bug", error=type(error).__name__))


@contextmanager
def open_job(job: Job, settings: RunnerSettings, machine: Machine, budget: Budget, tell: Tell) -> Iterator[Bench]:
    """Reserve the machine, and open the job's repositories, folders, sandbox and journal."""
    if job.repro.from_thread and (needed := gpus_needed(job.repro)) > len(machine.gpus):
        raise Problem("too_few_gpus", needed=needed, have=len(machine.gpus))
    sandbox = open_sandbox(
        settings, machine, "stranger" if job.repro.from_thread else "user" if job.terminal else "operator"
    )
    tell(Stage(Message("fetching")))
    repository, held = open_repositories(job, settings, budget.check)
    project = Project(job, settings, repository, held)

    def on_wait() -> None:
        tell(Stage(Message("waiting_for_gpu")))
        budget.check()

    with ExitStack() as stack:
        stack.enter_context(machine.reserved(on_wait))
        source = job.source.model_copy(update={"objects": None})
        name = digest(
            job.model_copy(update={"notes": (), "terminal": None, "budget_s": None, "source": source}).document()
        )[:12]
        folder = stack.enter_context(job_folder(settings.data_dir / "jobs", name))
        store = Store(settings.data_dir / "store", settings.cache_limit_gb * 2**30, budget.check)
        stack.callback(store.close)
        # What one job writes, another must not run. Only the local sandbox, which promises nothing, shares this.
        shared = None if sandbox.isolated else store.scratch(digest("toolchain", settings.python))
        workspace = Workspace(folder, repository, held, shared)
        stack.callback(workspace.clear)
        launcher = Launcher(sandbox, workspace, budget, settings.models_dir, machine.cores)
        recipes = Recipes(job, project, settings, launcher, store)
        # `Runs` asks the journal for each run. The journal asks the forks, which fall back to fresh processes.
        executor = ForkedProcesses(FreshProcesses(launcher, machine, setup := project.setup(recipes.survey), tell))
        stack.callback(executor.close)
        given = sandbox.identity, setup.own_path, settings.models_dir, settings.timeout_s, machine.read().gpu_driver
        identity = recipes.environment.identity, machine.name, machine.uuids, machine.cores, machine.width, given
        journal = Journal(
            folder / "journal", identity, executor, [settings.data_dir / name for name in ("jobs", "store")]
        )
        stack.callback(lambda: None if budget.stopped else journal.delete())
        rule = Rule(
            settings.worthwhile_percent / 100, settings.no_change_percent / 100, settings.max_pairs, job.comparisons
        )
        asked = Asked(rule, job.metric, job.better, job.about_compile_time, project.can_fork, job.memory_decides)
        runs = Runs(journal, journal.rng, budget, tell, machine.width, journal.as_first_chosen)
        yield Bench(job, project, recipes, runs, asked)


def _report(
    job: Job,
    settings: RunnerSettings,
    found: Results,
    budget: Budget,
    machine: Machine | None,
    bench: Bench | None,
) -> Report:
    method = (
        Method(machine=machine.name, sandbox=settings.sandbox, pairs=0, seconds=budget.seconds())
        if machine and bench
        else None
    )
    report = report_of(found, job, bench.runs.count if bench else 0, method, budget.stopped)
    notes = (*job.notes, *job.remarks, *map(str, _about_all_runs(bench) if bench else ()), *report.notes)
    question = "change" if report.claim and not report.claim.is_sure else job.expects
    report = report.model_copy(update={"question": question, "repo": job.source.name, "notes": notes})
    return report.blanked(secrets_of(job, settings))


def secrets_of(job: Job, settings: RunnerSettings) -> list[str]:
    commands = [job.repro.command, *(variant.command or "" for variant in job.variants or ())]
    return [*settings.secrets(), *secrets_among(os.environ), *secrets_in(" ".join(commands))]


def _about_all_runs(bench: Bench) -> Iterator[Message]:
    runs = bench.runs
    yield from [Message("probe_fault", failure=runs.probe_fault)] if runs.probe_fault else []
    yield from [Message("runs_reused", count=runs.reused)] if runs.reused else []
    yield from bench.recipes.packages.notes()
