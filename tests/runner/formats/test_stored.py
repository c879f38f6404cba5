import json
import os
import sqlite3
import tomllib
from contextlib import closing
from unittest import mock

import pytest
import requests
import sqlalchemy as sa

import templates
from bot import migrations, settings, tables
from bot.replies.comment import reply
from bot.replies.place import Place
from bot.service.request import Request
from runner.formats import faults
from runner.formats.job import Job, Repro, Variant, Versus
from runner.formats.problem import Problem
from runner.formats.report import Report
from runner.formats.stored import upgraded
from runner.queue.database import database_url
from tests.support.projects import SAMPLES, History, lib, perfbot


@pytest.mark.parametrize(("name", "kind"), [("report", Report), ("request", Request)])
def test_what_format_1_stored_opens_whole(name, kind):
    stored = json.loads((SAMPLES / "format1" / f"{name}.json").read_text())
    assert kind.load(stored).model_dump(mode="json", exclude_unset=True) | {"format": 1} == stored
    with pytest.raises(Problem, match="Upgrade perfbot"):
        kind.load({**stored, "format": 99})


OLD_JOBS = [("search", json.loads((SAMPLES / "format1/job.json").read_text()))]
OLD_JOBS += json.loads((SAMPLES / "format2/jobs.json").read_text()).items()


@pytest.mark.parametrize(("kind", "stored"), OLD_JOBS)
def test_an_older_job_asks_the_same_question_and_loses_nothing(kind, stored):
    job = Job.load(stored)
    kept = job.model_dump(mode="json", exclude_unset=True)
    flat = {**kept, **kept["question"], "question": job.expects, "ends": job.ends.model_dump(exclude_unset=True)}
    told = {key: value for key, value in stored.items() if key not in ("format", "search", "only_measures")}
    assert job.question.kind == kind and json.loads(json.dumps({key: flat[key] for key in told})) == told
    assert Job.load(job.document()) == job


def test_a_watch_list_of_format_2_keeps_its_history_and_its_regression(tmp_path):
    (tmp_path / "old").mkdir()
    with closing(sqlite3.connect(path := tmp_path / "old/bot.sqlite")) as db:
        db.executescript((SAMPLES / "format2/watching.sql").read_text())
    before = contents(sa.create_engine(f"sqlite:///{path}"))
    listed = perfbot("watch", "list", "--json", env={"PERFBOT_DATA_DIR": str(tmp_path / "old")})
    (core,) = json.loads(listed.stdout)["benchmarks"]
    assert [round(point["value"]) for point in core["points"]] == [10, 15] and len(core["steps"]) == 1
    after = contents(sa.create_engine(f"sqlite:///{path}"))
    for name in ("benchmarks", "points", "steps"):
        assert [{key: row[key] for key in before[name][0]} for row in after[name]] == before[name]
    assert round(after["steps"][0]["slower"]["latency"], 1) == 1.5


def test_each_failure_that_is_given_a_kind_has_a_sentence():
    assert {key for keys in faults.KEYS.values() for key in keys} <= templates.sentences().keys()


def test_a_stored_report_still_shows_all_its_findings():
    text = reply(Report.load(json.loads((SAMPLES / "format1/report.json").read_text())), Place())
    text = text.replace("Peak memory rose by 18%. ", "")  # which the headline tells too
    findings = (SAMPLES / "format1/reply.md").read_text().partition("<details><summary>How this")[0]
    assert [line for line in findings.split("\n") if line not in text and not line.startswith("| kernels |")] == []


def test_a_job_that_an_older_runner_would_misread_has_a_format_that_it_refuses():
    stored = json.loads((SAMPLES / "format1/job.json").read_text())
    job = Job.load(stored).model_copy(
        update={"question": Versus(variants=(Variant(command="a"), Variant(command="b")))}
    )
    assert Job.load(job.document()) == job
    with pytest.raises(Problem, match="Upgrade perfbot"):
        upgraded(job.document(), 1, {})
    with pytest.raises(Problem, match="`later_key`"):
        Job.load(stored | {"later_key": 1})


def test_every_setting_of_format_1_still_loads():
    path = SAMPLES / "format1/perfbot.toml"
    loaded = settings.load(path)
    assert loaded.model_fields_set >= tomllib.loads(path.read_text()).keys()
    assert (loaded.max_pairs, loaded.project("example/project").package) == (30, "lib")


@pytest.mark.parametrize("old", ["format1", "format2"])
def test_older_databases_keep_their_reports_and_finish_their_jobs(old, service, github, history, tmp_path):
    """They hold an answered job, a failed one, and one that was still queued. Their commits are made again here."""
    with mock.patch.dict(os.environ, dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), "2026-01-01T00:00:00Z")):
        history.path = History(tmp_path / "same").path
        history.commit(lib(15), "Be careful (#7)")
    (tmp_path / "data").mkdir()
    for name in ("bot", "queue"):
        dump = (SAMPLES / f"{old}/{name}.sql").read_text().replace("file:///srv/sample/project", history.path.as_uri())
        with closing(sqlite3.connect(tmp_path / f"data/{name}.sqlite")) as db:
            db.executescript(dump)
    for number in (1, 2, 3):
        github.open_issue("It is slow.", number=number)
    service.settings["retention_days"] = 1e6
    service.start()
    assert "Probable culprit: #7" in service.answer(3)
    pages = [requests.get(f"{service.url}/jobs/{number}").text for number in (1, 2)]
    assert "50% slower" in pages[0] and "KeyError" in pages[1]
    assert 'href="jobs/1"' in requests.get(service.url, {"q": f"SLOWER {history.git('rev-parse', 'main')[:8]}"}).text


def test_a_watch_list_that_format_2_exported_is_imported_whole(history):
    perfbot("watch", "import", SAMPLES / "format2/watch", cwd=history.path)
    perfbot("watch", "export", "../again", cwd=history.path)
    old, new = (folder / "core" for folder in (SAMPLES / "format2/watch", history.path.parent / "again"))
    assert (new / "files/mine.py").read_text() == (old / "files/mine.py").read_text()
    was, now = (tomllib.loads((folder / "benchmark.toml").read_text()) for folder in (old, new))
    assert was.pop("approved_by") in now.pop("approved_by") and was == now


def test_migrations_run_in_order_from_the_stored_format():
    steps = {1: lambda d: d | {"a": 1}, 2: lambda d: d | {"b": d.get("a")}}
    assert upgraded({"format": 1}, 3, steps) == {"format": 3, "a": 1, "b": 1}
    assert upgraded({"format": 2}, 3, steps) == {"format": 3, "b": None}


def format_1_database():
    with closing(sqlite3.connect("bot.sqlite")) as db:
        db.executescript((SAMPLES / "format1/bot.sql").read_text())
    return sa.create_engine("sqlite:///bot.sqlite").execution_options(schema_translate_map={tables.SCHEMA: None})


def contents(engine, schema=None):
    found = sa.MetaData(schema=schema)
    found.reflect(engine)
    with engine.connect() as db:
        return {
            t.name: [dict(r) for r in db.execute(t.select().order_by(*t.primary_key)).mappings()]
            for t in found.tables.values()
        }


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_a_database_of_format_1_is_upgraded_with_nothing_lost(kind, request):
    engine, schema = format_1_database(), None
    before = contents(engine)
    if kind == "postgres":
        old, schema = sa.MetaData(), tables.SCHEMA
        old.reflect(engine)
        engine = sa.create_engine(database_url(settings.load(database_url=request.getfixturevalue("postgres").url), ""))
        with engine.begin() as db:
            db.execute(sa.schema.CreateSchema(schema))
            for table in old.tables.values():
                (moved := table.to_metadata(sa.MetaData(), schema=schema)).create(db)
                db.execute(moved.insert(), before[table.name])
    migrations.migrate(engine)
    migrations.migrate(engine)
    after = contents(engine, schema)
    for name in ("tickets", "jobs", "replies"):
        assert [{key: row[key] for key in before[name][0]} for row in after[name]] == before[name]
    assert [row["outcome"] for row in after["tickets"]] == ["slower", "failed", None]
    assert all(row["title"] for row in after["tickets"]) and after["benchmarks"] == []


def test_an_upgrade_that_fails_changes_nothing_and_a_newer_database_is_refused(monkeypatch):
    before = contents(engine := format_1_database())
    with monkeypatch.context() as newer:
        newer.setattr(migrations, "FORMAT", 4)
        newer.setitem(migrations.MIGRATIONS, 3, [lambda db: db.exec_driver_sql("not SQL")])
        with pytest.raises(sa.exc.OperationalError):
            migrations.migrate(engine)
        assert contents(engine) == before
        newer.setitem(migrations.MIGRATIONS, 3, [])
        migrations.migrate(engine)
    with pytest.raises(Problem, match="Upgrade perfbot"):
        migrations.migrate(engine)


@pytest.mark.parametrize("name", ["../x.py", "/etc/x", ".git/hooks/x", ""])
def test_a_repros_file_cannot_leave_the_tree(name):
    with pytest.raises(ValueError, match="not a relative file name"):
        Repro(command="true", files={name: ""})
