import json

import pytest
import sqlalchemy as sa

from bot.replies.comment import Place, reply
from bot.service import tables
from bot.service.request import Request
from runner.formats.job import Job, Repro
from runner.formats.problem import Problem
from runner.formats.report import Report
from runner.formats.stored import upgraded
from tests.support.projects import SAMPLES


@pytest.mark.parametrize(("name", "kind"), [("job", Job), ("report", Report), ("request", Request)])
def test_what_format_1_stored_opens_whole(name, kind):
    stored = json.loads((SAMPLES / "format1" / f"{name}.json").read_text())
    assert kind.load(stored).model_dump(mode="json", exclude_unset=True) == stored
    with pytest.raises(Problem, match="Upgrade perfbot"):
        kind.load({**stored, "format": 99})


def test_a_stored_report_renders_as_it_did():
    report = Report.load(json.loads((SAMPLES / "format1/report.json").read_text()))
    assert reply(report, Place()) == (SAMPLES / "format1/reply.md").read_text()


def test_migrations_run_in_order_from_the_stored_format():
    steps = {1: lambda d: d | {"a": 1}, 2: lambda d: d | {"b": d.get("a")}}
    assert upgraded({"format": 1}, 3, steps) == {"format": 3, "a": 1, "b": 1}
    assert upgraded({"format": 2}, 3, steps) == {"format": 3, "b": None}


def test_the_database_is_migrated_once_and_a_newer_one_is_refused(monkeypatch):
    engine = sa.create_engine("sqlite:///bot.sqlite").execution_options(schema_translate_map={tables.SCHEMA: None})
    tables.migrate(engine)
    with monkeypatch.context() as newer:
        newer.setattr(tables, "FORMAT", 2)
        newer.setattr(
            tables, "MIGRATIONS", {1: lambda db: db.exec_driver_sql("ALTER TABLE tickets ADD COLUMN more TEXT")}
        )
        tables.migrate(engine)
        tables.migrate(engine)
    assert "more" in [column["name"] for column in sa.inspect(engine).get_columns("tickets")]
    with pytest.raises(Problem, match="Upgrade perfbot"):
        tables.migrate(engine)


@pytest.mark.parametrize("name", ["../x.py", "/etc/x", ".git/hooks/x", ""])
def test_a_repros_file_cannot_leave_the_tree(name):
    with pytest.raises(ValueError, match="not a relative file name"):
        Repro(command="true", files={name: ""})
