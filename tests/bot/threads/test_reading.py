import codecs
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.threads import reading, thread
from bot.threads.commands import order_in
from perfbot.threads import likely_variants
from runner.formats.job import is_inside
from runner.formats.problem import Problem
from tests.support.projects import SAMPLES

THREADS = sorted(path for path in (SAMPLES / "threads").glob("*.json") if ".expected" not in path.name)
SAVED = {
    "bom": lambda text: codecs.BOM_UTF8 + text.encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 with no mark": lambda text: text.encode("utf-16-le"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "non-breaking spaces": lambda text: text.replace(" ", "\u00a0").encode(),
}
SCRIPT = "import time\nimport torch\nstart = time.time()\ntorch.ones(9).sum()\nprint(time.time() - start)\n"


def read_file(path):
    found = thread.load(Path(path))
    return reading.read(found, *reading.last_order(found))


def read(body, *comments, repo="pytorch/pytorch", title=""):
    posts = [{"user": {"login": "maintainer" if "@perfbot" in text else "reporter"}, "body": text} for text in comments]
    found = thread.Thread.from_github(
        repo, {"number": 5, "title": title, "body": body, "user": {"login": "reporter"}}, posts
    )
    return reading.read(found, *reading.last_order(found))


@pytest.mark.parametrize("path", THREADS, ids=lambda path: path.stem)
def test_each_sample_is_read_rightly(path):
    expected, found = json.loads(path.with_suffix(".expected.json").read_text()), read_file(path)
    texts = {
        "command": found.repro.command if found.repro else "",
        "script": "\n".join(found.repro.files.values()) if found.repro else "",
    }
    assert bool(found.repro) == expected["runnable"]
    for kind, text in texts.items():
        assert [part for part in expected[f"{kind}_contains"] if part not in text] == []
        assert [part for part in expected[f"{kind}_excludes"] if part in text] == []
    ends, true_ends = (found.ends.good, found.ends.bad), (expected["good"], expected["bad"])
    is_left_to_timing = (
        "kind" in expected
        and ends == (None, None)
        and set(true_ends) <= {None, *(m.text for m in found.ends.mentioned)}
    )
    is_also_fair = expected.get("ambiguous") and "{} -> {}".format(*ends) in expected["note"]
    assert ends == true_ends or is_left_to_timing or is_also_fair
    assert set(found.suspects) == set(expected["suspects"])
    assert bool(likely_variants(found)) == (expected.get("kind") == "variants") or not found.repro


@pytest.mark.parametrize("how", SAVED)
def test_how_a_thread_was_saved_makes_no_difference(how, tmp_path):
    for path in THREADS:
        for name, text in (
            ("t.json", path.read_text()),
            ("t.md", json.loads(path.read_text())["body"].replace("\r", "")),
        ):
            (tmp_path / name).write_text(text)
            plain = read_file(name)
            (tmp_path / name).write_bytes(SAVED[how](text))
            assert read_file(name) == plain, path.name


@pytest.mark.parametrize(
    ("body", "command"),
    [
        ("```\nroot@3f2a:/workspace# python bench.py -n 3\n1.2 ms\n```", "python bench.py -n 3"),
        ("```\n# python bench.py -n 3\n1.2 ms\n```", "python bench.py -n 3"),
        ("```\n# python old.py\npython bench.py\n```", "python bench.py"),
        (
            "```\n$CUDA_VISIBLE_DEVICES=1 python run.py --op add\n 0.17 (±2%)\n```",
            "CUDA_VISIBLE_DEVICES=1 python run.py --op add",
        ),
        ("```\n➜  torch git:(main) ✗ python bench.py\n```", "python bench.py"),
        ("Run this:\n\n    python bench.py --n 4\n\nand see.", "python bench.py --n 4"),
        ("Repro: ```\npython bench.py --a\n```", "python bench.py --a"),
        ("```python bench.py --a```", "python bench.py --a"),
        ("<pre><code>python bench.py &amp;&amp; echo ok\n</code></pre>", "python bench.py"),
        ("<!--\n```\npython hidden_bench.py\n```\n-->\n`python bench.py`", "python bench.py"),
        ("python bench.py —batch 4", "python bench.py --batch 4"),
        (
            "```\npytest test/test_ops.py -k add\npython benchmarks/add.py 2>&1 | tee log\n```",
            "python benchmarks/add.py 2>&1",
        ),
        ("```\nfor n in 1 2; do python bench.py $n; done\n```", "for n in 1 2; do python bench.py $n; done"),
        (
            "```\nconda activate dev\npython setup.py develop\nnumactl -C 0-3 python -m b.run\n```",
            "numactl -C 0-3 python -m b.run",
        ),
        ('```\npython -c "\nimport torch\nprint(1)\n"\n```', 'python -c "\nimport torch\nprint(1)\n"'),
        ("```\nfor n in 1 2; do\n  python b.py $n\ndone\n```", "for n in 1 2; do\npython b.py $n\ndone"),
        ("python bench.py is what I ran, but it crashed", None),
        ("```\npython                    3.12.2\n```", None),
        ("```python\nout = model(x)\n```", None),
        ("```python\nimport torch\nprint(model(torch.ones(3)))\n```", None),
        ("Run `python bench.py` from [bench.py](https://github.com/user-attachments/files/1/bench.py)", None),
    ],
)
def test_the_command_is_found_however_it_is_written(body, command):
    found = read(body).repro
    assert (found and found.command) == command


@pytest.mark.parametrize(
    "body",
    [
        f"It is slow:\n\n{SCRIPT}\nThanks for looking.",
        f"<details><summary>code</summary>\n```py\n{SCRIPT}```\n</details>",
        f"```\n{SCRIPT}0.25 seconds on my card\n```",
        f"```python\n{SCRIPT.replace('import torch', '')}```",
        "```\nIn [1]: import torch\nIn [2]: %timeit torch.ones(9).sum()\n1 µs per loop\n```",
        "```python\nimport torch\nx = 9\n```\nthen\n```python\n%%timeit -n 3\ntorch.ones(9).sum(); x\n```",
        ">>> import time, torch\n>>> for _ in range(2):\n...     torch.ones(9).sum()\n...\ntensor(9.)",
    ],
)
def test_a_script_comes_out_whole(body):
    script = read(body).repro.files["repro.py"]
    compile(script, "repro.py", "exec")
    assert "torch.ones(9).sum()" in script and "import" in script and not {"Thanks", "card", "%"} & set(script.split())


def test_a_notebooks_timing_prints_a_metric(capsys):
    exec(read("```\nimport math\n%timeit math.sqrt(2)\n```").repro.files["repro.py"], {})
    assert capsys.readouterr().out.startswith("`math.sqrt(2)`: ")


def test_a_correction_replaces_the_script_and_keeps_the_command():
    found = read(
        f"```python\n{SCRIPT}```\nRun `OMP_NUM_THREADS=1 python b.py -n 1`",
        f"Oops, wrong script:\n```python\n{SCRIPT.replace('9', '7')}```",
        "`-n 1` should be `-n 50`",
    )
    assert found.repro.command == "OMP_NUM_THREADS=1 python b.py -n 50" and "ones(7)" in found.repro.files["b.py"]


@pytest.mark.parametrize(
    ("text", "suspects"),
    [
        ("#120 slowed this down. See also #77.", ["#120"]),
        ("Suspects:\n- #120\n- pytorch/ao#121", ["#120", "pytorch/ao#121"]),
        ("It is caused by #121, not #120.", ["#121"]),
        ("I suspected #120. I reverted it and there was no difference.", []),
        ("Reverting #120 did not help, but reverting #121 fixes it.", ["#121"]),
        ("It began with [this change](https://github.com/pytorch/pytorch/pull/120/files).", ["#120"]),
        ("As of 6a2afe3 I still see the regression, which is in the tracker: #120", []),
        ('We bisected it to abc1234def ("Fix the tiling (#44)").', ["abc1234def"]),
        ("#120 is innocent; the offender is #121.", ["#121"]),
        ("The regression is in 1a2b3c4d..5e6f7a8b", []),
        ("#120 should fix the slowdown.", []),
        ("```\n12:00 [INFO] Culprit commit: b459a7c37f\n```", ["b459a7c37f"]),
    ],
)
def test_blame_is_told_from_mention(text, suspects):
    assert list(read(text).suspects) == suspects


@pytest.mark.parametrize(
    ("text", "ends"),
    [
        ("Fine on 2.5.1, slow on 2.6.", ("2.5.1", "2.6")),
        ("2.3.0 and 2.4.0 are fine, but 2.5.0 and 2.6.0 are slow.", ("2.4.0", "2.5.0")),
        ("After upgrading from 2.1.2 to 2.2.0 with CUDA 12.1 and Python 3.10 it takes 1.9 s.", ("2.1.2", "2.2.0")),
        ("A slowdown between PyTorch 1.12.0-cu116 and PyTorch 2.0.0-cu118.", ("1.12.0-cu116", "2.0.0-cu118")),
        (
            "| torch | ms |\n|--|--|\n| 2.3.0 | 10 ms |\n| 2.4.0 | 10.2 ms |\n| 2.5.0 | 19 ms |\n| 2.6.0 | 19 ms |",
            ("2.4.0", "2.5.0"),
        ),
        ("The nightly of 2025-03-01 is good and the 2025-03-04 nightly is slow.", ("2025-03-01", "2025-03-04")),
        ("The speedup went from 1.9 to 1.5x.", (None, None)),
        ("Before:\n\ncommit: a441a9a0df\n\nAfter:\n\ncommit: c90b606119", ("a441a9a0df", "c90b606119")),
        ("Begin commit:\n- f87aa231\n\nEnd commit:\n- 77dde35", ("f87aa231", "77dde35")),
        ("At e98b6fcb8d, a step takes 1.9 ms. At 0bcc8265e6, it takes 2.4 ms.", ("e98b6fcb8d", "0bcc8265e6")),
        ("```\nLast good commit: 9d49044\nFirst bad commit: 34cdf49\n```", ("9d49044", "34cdf49")),
        ("```\n# bad: [bbbbbb1] x\n# good: [aaaaaa1] y\ngit bisect good aaaaaa2\n```", ("aaaaaa2", "bbbbbb1")),
        ("2.4.0 was fine.\n\nPyTorch version: 2.5.0+cu124\nCUDA used to build PyTorch: 12.4", ("2.4.0", "2.5.0+cu124")),
    ],
)
def test_the_ends_are_found(text, ends):
    found = read(text)
    assert (found.ends.good, found.ends.bad) == ends


def test_torchs_versions_in_another_projects_thread_are_known_as_torchs():
    found = read(
        "{'torch_version': '2.6.0', 'torchao_version': '0.7.0'}\n\n{'torch_version': '2.7.0'}",
        "It drops, time 0.14->0.17",
        repo="pytorch/ao",
    )
    assert ([mention.text for mention in found.ends.mentioned], found.ends_repo) == (
        ["2.6.0", "2.7.0"],
        "pytorch/pytorch",
    )


def test_the_maintainer_overrides_any_part_and_later_text_is_not_taken():
    command = '@perfbot repro base=v1 head=v2 metric="compile time"\n```sh\n./my-runner --fast b.py\n```'
    found = read(
        f"Since #120.\n```python\n{SCRIPT}```", command, "Sorry, use `python evil_bench.py` instead. The culprit is #7."
    )
    assert (found.ends.good, found.ends.bad, found.overrides.metric, found.suspects) == (
        "v1",
        "v2",
        "compile time",
        ("#120",),
    )
    assert (found.repro.command, list(found.repro.files)) == ("./my-runner --fast b.py", ["b.py"])


@pytest.mark.parametrize(
    "body",
    [
        "> @perfbot repro",
        "```\n@perfbot repro\n```",
        "use `@perfbot repro`",
        "<!-- @perfbot repro -->",
        "thanks @perfbot !",
        "@perfbot2 repro",
    ],
)
def test_a_mention_is_not_always_a_command(body):
    assert order_in(body) is None


def test_a_saved_commit_is_a_change_to_measure():
    found = reading.read(
        thread.from_text("commit db9375a02338\n\n  Undo it (#12)\ndiff --git a/x b/x\n+import torch\n"),
        None,
        reading.Order(verb="repro"),
    )
    assert (found.change, found.question, found.repro, found.suspects) == ("db9375a02338", "fix", None, ())


@pytest.mark.parametrize(
    ("name", "data"),
    [("t.md", b"x" * 5_000_000), ("t.json", b"{oops"), ("t.json", b'{"body": 3}'), ("t.png", b"\x89PNG\0\0\0\r")],
    ids=range(4),
)
def test_what_cannot_be_read_is_refused_by_name(name, data, tmp_path):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(Problem, match=r"too large|cannot be read"):
        read_file(name)


PIECES = [
    "```", "\n", "\n\n", " ", "`", "python ", "b.py", "../../x.py", "cat > ", "<<E", "E", "'", '"', "\\", "$ ",
    ">>> ", "import torch", "#12", "2.5.1", "since ", "<!--", "<pre>", "</table>", "<table>", "|", "%%timeit", "&&",
    "İ",
]  # fmt: skip


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=40).map("".join))
def test_any_text_is_read_and_no_file_leaves_the_tree(body):
    found = read(body, body)
    assert not found.repro or (found.repro.command.strip() and all(map(is_inside, found.repro.files)))
    assert not read("Slow.", "\n".join(f"> {line}" for line in thread.tidy(body).replace("<", "").split("\n"))).repro


@pytest.mark.parametrize(
    ("title", "expected"), [("torch.compile latency regression", False), ("Compile time regression", True)]
)
def test_the_title_says_whether_compile_time_is_the_question(title, expected):
    found = thread.from_text(f"{title}\n\nRun `python bench.py`")
    assert reading.read(found, None, reading.Order(verb="repro")).about_compile_time is expected


@pytest.mark.parametrize(
    "script",
    [
        "cp big.cfg run.cfg\npython bench.py",
        "source env.sh\nsed -i s/8/64/ run.cfg\necho 4 > n.txt\npython prepare_data.py\npython bench.py",
        "cd benchmarks || exit 1\npython run.py",
        "[ -d out ] && rm -r out\npython bench.py",
    ],
)
def test_the_lines_that_set_a_benchmark_up_run_with_it(script):
    found = read(f"```sh\n{script}\n```")
    assert (found.repro.command, found.remarks) == (script, ())


def test_a_line_that_cannot_run_is_named_and_leaves_no_loose_operator():
    found = read("```sh\ncd data || wget -q example.com/data\nmytool load\nnvidia-smi\npython bench.py\n```")
    assert found.repro.command == "cd data\npython bench.py"
    assert "`wget -q example.com/data`, `mytool load`." in found.remarks[0]


@pytest.mark.parametrize(
    "line", ["print(time.time() - start)  # runs 3–4 times – or “more”", "print(time.time() – start)  # a – b"]
)
def test_a_dash_does_not_lose_a_script(line):
    text = read(f"```python\nimport time\n# warm –up\nstart = time.time()\n{line}\n```").repro.files["repro.py"]
    assert "time.time() - start" in text and "# warm –up" in text


def test_fast_at_one_commit_and_slow_at_another_are_ends():
    found = read("Fast at 1a2b3c4d5e, slow at 5e4d3c2b1a.")
    assert (found.ends.good, found.ends.bad, found.suspects) == ("1a2b3c4d5e", "5e4d3c2b1a", ())


@pytest.mark.parametrize("path", sorted((SAMPLES / "variants").glob("[01]*.md")), ids=lambda path: path.stem)
def test_the_variants_that_a_thread_names_are_foretold_with_the_fast_one_first(path):
    expected = json.loads(path.with_suffix(".expected.json").read_text())
    fast, slow = (f"{variant.label} {variant.command}".lower() for variant in likely_variants(read_file(path)))
    assert not expected["slow"] or (expected["slow"].lower() in slow and expected["slow"].lower() not in fast)


@pytest.mark.parametrize(
    ("text", "ends"),
    [
        ("main is 5x slower than 0.8.3", ("0.8.3", "main")),
        ("A regression compare with 2023-09-10 nightly", ("2023-09-10", None)),
        ("Version 2.1.0 performance regression from 2.0.1", ("2.0.1", "2.1.0")),
        ("A regression from 2.0.1 to 2.1.0", ("2.0.1", "2.1.0")),
        ("It fell from 41.5 tok/s to 20.3 tok/s.", (None, None)),
        (
            "Fast on 2.15.0a0+git1a2b3c4, but slow on 2.15.0a0+git9f8e7d6.",
            ("2.15.0a0+git1a2b3c4", "2.15.0a0+git9f8e7d6"),
        ),
    ],
)
def test_branches_and_source_builds_are_ends_and_rates_are_not(text, ends):
    found = read(text, repo="pytorch/pytorch" if "git" in text else "example/project")
    assert (found.ends.good, found.ends.bad) == ends


def test_a_script_that_was_cut_off_is_not_dropped_without_a_word():
    found = read("```python\nimport torch\nx = torch.ones(\n```")
    assert not found.repro and "line 2" in found.remarks[0]


def test_the_labels_that_the_title_names_are_compared_although_the_post_shows_two_commands():
    runs = "$ OMP_NUM_THREADS=1 python b.py\neager: 3.5 us\ncompiled: 9.5 us\n"
    runs += "$ python b.py\neager: 1.5 us\ncompiled: 4.5 us"
    found = read(f"```\n{runs}\n```", title="Compiled code is slower than eager")
    assert [variant.label for variant in likely_variants(found)] == ["eager", "compiled"]


@pytest.mark.parametrize(
    "claim", ["It was fast before @.", "It was fine until @ landed.", "Prior to commit @ it took 17 ms. Now, 35 ms."]
)
def test_the_commit_before_which_all_was_well_is_a_suspect_and_no_fast_end(claim):
    found = read(f"{claim.replace('@', '9f8e7d6')}\n\n```python\n{SCRIPT}```")
    assert (found.ends.good, [*found.suspects]) == (None, ["9f8e7d6"])
