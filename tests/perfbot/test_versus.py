from pathlib import Path

import pytest

from tests.support.projects import perfbot, perfbot_json

SCRIPT = "import os, random\nprint(f'step: {float(os.environ.get(\"COST\", 10)) * random.gauss(1, 0.003):.4f} ms')\n"


@pytest.mark.parametrize("is_in_a_repository", [True, False])
def test_two_commands_are_compared_on_one_revision(history, is_in_a_repository):
    folder = history.path if is_in_a_repository else Path.cwd()
    (folder / "b.py").write_text(SCRIPT)
    report = perfbot_json("versus", "python b.py", "COST=20 python b.py", cwd=folder)
    assert (report["verdict"], report["culprits"], report["metrics"][0]["ratio"]) == (
        "slower",
        [],
        pytest.approx(2, rel=0.02),
    )
    assert [build["command"] for build in report["builds"]] == ["python b.py", "COST=20 python b.py"]


def test_a_variant_that_fails_is_named_as_its_side():
    Path("b.py").write_text(SCRIPT)
    done = perfbot("versus", "python b.py", "COST=x python b.py")
    assert done.returncode == 1 and "after side did not run" in done.stdout and "ValueError" in done.stdout


@pytest.mark.parametrize(
    ("claim", "verdict"), [("sorting is slower than hashing", "slower"), ("hashing is slower than sorting", "faster")]
)
def test_two_labelled_timings_are_judged_against_the_claim(claim, verdict):
    script = "import random\nfor name, cost in (('sorting', 30), ('hashing', 10)):\n"
    script += "    print(f'{name}: {cost * random.gauss(1, 0.003):.4f} ms')\n"
    Path("thread.md").write_text(f"# {claim}\n\n```python\n{script}```\n")
    assert perfbot_json("repro", "thread.md", "--sandbox", "local")["verdict"] == verdict
