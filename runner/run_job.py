"""A job in, a report out: the one path that the command line and the queue both take."""

import errno
import json
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from runner.builds.git import Repository, open_repository
from runner.builds.store import Store
from runner.compare.comparison import Comparer
from runner.compare.statistics import Rule
from runner.formats.digest import digest
from runner.formats.job import Job
from runner.formats.problem import Problem
from runner.formats.report import Report
from runner.formats.settings import RunnerSettings
from runner.formats.text import redact
from runner.investigation.builder import Builder
from runner.investigation.investigate import Investigation
from runner.repros.localise import gpus_needed
from runner.runs.budget import Stages
from runner.runs.lab import Lab
from runner.runs.launcher import Launcher
from runner.runs.workspace import Workspace
from runner.sandboxes.choose import open_sandbox
from runner.sandboxes.folders import job_folder, remove
from runner.sandboxes.machine import Machine
from templates import say


def _repositories(job: Job, settings: RunnerSettings) -> tuple[Repository | None, Repository | None]:
    token = settings.git_token.get_secret_value() if settings.git_token else None
    spans = [*filter(None, [job.ends]), *job.suspects]
    commits = [commit for span in spans for commit in (span.before.commit, span.after.commit) if commit]
    held = open_repository(job.held.source, settings.data_dir, token, [job.held.commit]) if job.held else None
    try:
        repository = open_repository(job.source, settings.data_dir, token, commits)
    except Problem:
        if commits:
            raise
        return None, held  # two releases can be compared without their history
    if lacking := [commit for commit in commits if not repository.resolve(commit)]:
        raise Problem("missing_object", sha=lacking[0])
    return repository, held


@contextmanager
def open_lab(
    job: Job, settings: RunnerSettings, name: str, tell: Callable[[str], None], stop: threading.Event
) -> Iterator[tuple[Builder, Lab, Stages]]:
    """Reserve the machine, and set up the job's folders and sandbox."""
    machine = Machine(settings.gpus)
    if job.repro.from_thread and (needed := gpus_needed(job.repro)) > len(machine.gpus):
        raise Problem("too_few_gpus", needed=needed, have=len(machine.gpus))
    sandbox = open_sandbox(settings, machine, own_command=not job.repro.from_thread)
    tell(say("fetching"))
    repositories = _repositories(job, settings)
    with ExitStack() as stack:
        stack.enter_context(machine.reserved(tell, stop))
        stages = Stages(settings.budget_s)
        folder = stack.enter_context(job_folder(settings.data_dir / "jobs", name))
        store = Store(settings.data_dir / "store", settings.cache_limit_gb * 2**30)
        stack.callback(store.close)
        # What one job writes, another must not run. Only the local sandbox, which promises nothing, shares this.
        shared = None if sandbox.isolated else store.scratch(digest("toolchain", settings.python))
        workspace = Workspace(folder, repositories[0], shared)
        stack.callback(workspace.clear)
        launcher = Launcher(sandbox, workspace, stop, settings.models_dir, machine.cores)
        builder = Builder(job, settings, launcher, store, stages, repositories)
        identity = folder / "journal" / digest(builder.environment.identity, machine.name)
        if not (job.search and identity.exists()):
            remove(identity.parent)
            identity.mkdir(parents=True)
        yield builder, Lab(launcher, machine, builder.setup(), tell), stages


def _investigate(
    job: Job, settings: RunnerSettings, name: str, tell: Callable[[str], None], stop: threading.Event
) -> Report:
    with open_lab(job, settings, name, tell, stop) as (builder, lab, stages):
        rule = Rule(settings.worthwhile_percent / 100, settings.no_change_percent / 100, settings.max_pairs)
        comparer = Comparer(lab, job, rule, stages.out_of_time)
        try:
            report = Investigation(job, builder, comparer, stages, tell).report(settings.sandbox)
        except Problem as problem:
            report = Report.failed(str(problem), problem.log)
        notes = (*builder.notes, *builder.needs_notes(), *report.notes)
        return report.model_copy(update={"runs": lab.runs, "notes": notes, "repro": builder.repro})


def run_job(
    job: Job,
    settings: RunnerSettings,
    tell: Callable[[str], None] = lambda _: None,
    stop: threading.Event | None = None,
    name: str | None = None,
) -> Report:
    """Raises Stopped once `stop` is set. A search that was killed resumes when it is run under the same `name`."""
    name = name or digest(job.model_copy(update={"notes": ()}).model_dump_json())[:12]
    try:
        report = _investigate(job, settings, name, tell, stop or threading.Event())
    except Problem as problem:
        report = Report.failed(str(problem), problem.log)
    except OSError as error:
        key = "disk_full" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "runner_os_error"
        report = Report.failed(say(key, error=str(error)))
    facts = {"question": job.question, "repo": job.source.name, "repro": report.repro or job.repro}
    document = report.model_copy(update={**facts, "notes": (*job.notes, *report.notes)}).model_dump(mode="json")
    return Report.model_validate_json(redact(json.dumps(document), settings.secrets()))
