import json
import os
from pathlib import Path

import jsonschema
import pytest

from runner.formats.report import Report
from tests.bot.replies.test_snapshots import REPORTS

PATH = Path(__file__).parents[2] / "perfbot/report.schema.json"


def test_the_schema_that_ships_is_that_of_the_report():
    """Run it with UPDATE_SNAPSHOTS=1 to write the file."""
    schema = Report.model_json_schema()
    keys = schema["properties"]
    keys["metrics"]["items"] = {"anyOf": [keys["metrics"]["items"], keys.pop("measurements")["items"]]}
    del keys["exhibits"]
    for name in ("Exhibits", "Flame", "Slice", "Listing"):
        del schema["$defs"][name]
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "required": list(keys)}
    if os.environ.get("UPDATE_SNAPSHOTS"):
        PATH.write_text(json.dumps(schema, indent=1) + "\n")
    assert json.loads(PATH.read_text()) == schema


@pytest.mark.parametrize("name", REPORTS)
def test_a_report_fits_the_schema_and_one_with_a_wrong_verdict_does_not(name):
    document, schema = REPORTS[name]().model_dump(mode="json", exclude={"exhibits"}), json.loads(PATH.read_text())
    jsonschema.validate(document, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(document | {"verdict": "quicker"}, schema)
