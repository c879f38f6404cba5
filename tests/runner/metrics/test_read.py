import json
import re

import pytest
import tabulate
from hypothesis import given
from hypothesis import strategies as st

from runner.formats.problem import Problem
from runner.formats.text import decode
from runner.metrics.read import read
from runner.metrics.roles import roles
from runner.metrics.values import summarise
from tests.support.projects import SAMPLES

OUTPUTS = sorted((SAMPLES / "outputs").glob("*.txt"))
FORMATS = [
    "plain", "simple", "github", "grid", "fancy_grid", "pipe", "orgtbl", "jira", "presto", "pretty", "psql", "rst",
    "html", "latex", "tsv", "rounded_outline", "mediawiki",
]  # fmt: skip


def found(text):
    return [(reading.value, reading.meaning.unit, reading.meaning.better) for reading in read(text)]


def values(text):
    return {value.name: value.value for value in summarise([read(text)]).values()}


@pytest.mark.parametrize("path", OUTPUTS, ids=lambda path: path.stem)
def test_each_sample_is_read_rightly_however_it_was_saved(path):
    expected, text = json.loads(path.with_suffix(".expected.json").read_text()), decode(path.read_bytes(), path)
    assert [m for m in expected["metrics"] if (m["value"], m["unit"], m["better"]) not in found(text)] == []
    assert [value for value, _, _ in found(text) if value in expected["not_metrics"]] == []
    for data in (
        text.encode("utf-16"),
        text.encode("utf-8-sig"),
        text.replace("\n", "\r\n").encode(),
        text.replace(" ", "\u00a0").encode(),
    ):
        assert list(read(decode(data, path))) == list(read(text))


@pytest.mark.parametrize("form", FORMATS)
def test_a_tables_cell_is_named_by_its_row_and_column(form):
    table = tabulate.tabulate(
        [["bert", 8, 1.25, 300.5], ["t5", 16, 2.5, 150.25]], ["model", "batch", "fwd (ms)", "tokens/s"], form
    )
    assert values(table) == {
        "bert batch=8 / fwd (ms)": 1.25,
        "bert batch=8 / tokens/s": 300.5,
        "t5 batch=16 / fwd (ms)": 2.5,
        "t5 batch=16 / tokens/s": 150.25,
    }


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("latency: 1,5 ms", [(1.5, "ms", "lower")]),
        ("latency: 1.234,5 ms", [(1234.5, "ms", "lower")]),
        ("latency: 1,234.5 ms", [(1234.5, "ms", "lower")]),
        ("a: 1,234 ms\nb: 0,5 ms", [(1.234, "ms", "lower"), (0.5, "ms", "lower")]),
        ("instruction count is 9\u202f131\u202f870", [(9131870, None, "lower")]),
        ("name;time_ms\nbert;1,25", [(1.25, "ms", "lower")]),
        ("Forward Execution Time (us) : 14.902", [(14.902, "us", "lower")]),
        ("time_us 547.74\nmem_bw_gbps 1485.5", [(547.74, "us", "lower"), (1485.5, "GB/s", "higher")]),
        ("\x1b[31mstep: 10  \x1b[32mloss:  7.1234  tps: 5,432  tflops: 314.5  mfu: 31.80%\x1b[39m", [(5432,
         "tokens/s", "higher"), (314.5, "TFLOPS", "higher"), (31.8, "%", "higher")]),
        ("2025-01-02 10:00:01,123 - root - INFO - epoch 3 lr 0.001 took 12.5s", [(12.5, "s", "lower")]),
        ("mean 1.52 ± 0.03 ms, std 0.2 ms", [(1.52, "ms", "lower")]),
        ("compiled is 1.8x faster on 8x H100 at 1024x1024", [(1.8, "x", "higher")]),
        ("shape  a-latency\n[8, 8]  0.17 (±2.35%)", [(0.17, None, "lower")]),
        ("Average time over 100 runs: 0.00123", [(0.00123, None, "lower")]),
        ("Time taken: 1m 12s", [(72, "s", "lower")]),
        ("Total time: 2 min 10.50 s", [(130.5, "s", "lower")]),
        ("took 1 hour, 2 minutes and 3 seconds", [(3723, "s", "lower")]),
        ("Elapsed: 0:02:47\nstart time: 12:30:01", [(167, "s", "lower")]),
        ("Elapsed (wall clock) time (h:mm:ss or m:ss): 1:02.50", [(62.5, "s", "lower")]),
        ("name,latency\n-,-\nbert,1.5", [(1.5, None, "lower")]),
        ("peak memory: 3.5 GiB", [(3.5, "GiB", "lower")]),
        ("{'loss': 0.5, 'train_runtime': 12.5, 'train_samples_per_second': 80.1}", [(12.5, None, "lower"), (80.1,
         "samples/s", "higher")]),
        ('{\n "results": [{"command": "a", "mean": 1.6, "stddev": 0.1, "median": 1.5}]\n}', [(1.5, "s", "lower")]),
        ("torch 2.8.0 shape (64, 128) loss 2.31 accuracy 91.2% step 40\n===== 2 passed in 3.21s =====", []),
    ],
)  # fmt: skip
def test_a_line_gives_its_metrics_and_nothing_else(text, expected):
    assert found(text) == expected


def test_a_comma_that_could_be_either_is_flagged():
    assert "1,234" in str(read("rate: 1,234 tokens/s").warnings[0])


def test_repeats_are_samples_that_a_warm_up_or_a_wild_one_does_not_move():
    def series(name, counts):
        return f"collecting counts for {name}\n" + "".join(
            f"instruction count for iteration {i} is {n}\n" for i, n in enumerate(counts)
        )

    assert sorted(
        values(series("a", [18000, 58000, 3907, 3903, 3904]) + series("b", [7664, 7598, 7596, 7590])).values()
    ) == [3904, 7596]
    assert values("step 1: 980 us\nstep 2: 1.02 ms\nstep 3: 990 us\nstep 4: 1 ms") == {"time": 1}


def test_like_named_results_under_different_headings_stay_apart():
    assert values("batch size 1\nlatency: 1.5 ms\nbatch size 32\nlatency: 9.5 ms") == {
        "batch size 1: latency": 1.5,
        "batch size 32: latency": 9.5,
    }


def test_compile_time_memory_and_baselines_do_not_decide():
    summary = summarise(
        [read("eager: 3.5 ms\ncompiled: 1.5 ms\nspeedup: 2.33x\ncompile time: 9.5 s\nmemory used: 2.5 GB")]
    )
    assert roles(summary) == {
        "eager": "control",
        "compiled": "decides",
        "speedup": "info",
        "compile time": "info",
        "memory used": "info",
    }


def test_too_much_output_is_refused():
    with pytest.raises(Problem, match="larger than 16 MiB"):
        read("x" * 17 * 2**20)


@given(st.sampled_from(OUTPUTS), st.randoms())
def test_names_do_not_depend_on_the_measured_digits(path, rng):
    text = decode(path.read_bytes(), path)
    other = re.sub(r"(?<=\d\.)\d{2,}", lambda digits: "".join(rng.choices("123456789", k=len(digits[0]) + 1)), text)
    assert summarise([read(other)]).keys() == summarise([read(text)]).keys()


@given(
    st.lists(
        st.sampled_from([*'0123456789.,:| \n{}[]"e-±%x', " ms", "time", "step ", "[--- a ---]", "Times are in a (b)"])
        | st.text(max_size=3),
        max_size=60,
    )
)
def test_any_text_gives_named_finite_metrics(pieces):
    assert all(reading.name and 0 <= reading.value < float("inf") for reading in read("".join(pieces)))


def test_rows_that_failed_do_not_end_a_table_and_a_new_header_does():
    text = "| n | time (ms) |\n| 1 | OOM |\n| 2 | 2.5 |\n| 3 | nan |\n| 4 | 4.5 |\n\n| n | GB/s |\n| 1 | 9.5 |"
    assert values(text) == {"n=2 / time (ms)": 2.5, "n=4 / time (ms)": 4.5, "n=1 / GB/s": 9.5}


@pytest.mark.parametrize("line", ["torch.compile time: 1.25 s", "compile time: 1.2 ms", "compile forward time: 80 us"])
def test_the_time_of_compiled_code_is_not_compile_time(line):
    assert list(roles(summarise([read(f"{line}\ntotal: 4.5 ms")])).values()) == ["decides", "decides"]


@pytest.mark.parametrize("word", ["step", "iteration", "epoch", "inference"])
@pytest.mark.parametrize("number", ["9.5", "12.5", "1,234.5", "120"])
def test_a_timing_whose_label_could_also_be_a_counter_is_read_whole(word, number):
    assert list(values(f"{word}: {number} ms").values()) == [float(number.replace(",", ""))]


def test_a_version_in_a_label_does_not_make_it_another_metric():
    versions = ("1.13.1+cu117", "2.2.1", "2.9.0.dev20250801+cpu", "2.15.0a0+git1a2b3c4")
    assert (
        len({tuple(summarise([read(f"Torch {version}. Device: cpu. Took: 1.5 secs.")])) for version in versions}) == 1
    )


@pytest.mark.parametrize(
    ("line", "value", "unit"),
    [
        ("WARNING:root:sort took 2.5 ms", 2.5, "ms"),
        ("sort...2.5 ms", 2.5, "ms"),
        ("sort ........ 2.5 ms", 2.5, "ms"),
        ("sort: tensor(2.5, device='cuda:0') ms", 2.5, "ms"),
        ("sort: np.float64(12.5) ms", 12.5, "ms"),
        ("sort: .5 ms", 0.5, "ms"),
        ("sort: 1.5 hours", 5400, "s"),
    ],
)
def test_a_time_is_read_however_its_number_is_dressed(line, value, unit):
    assert found(line) == [(value, unit, "lower")]


def test_the_words_behind_a_number_tell_a_few_timings_apart_and_leave_a_long_log_whole():
    few = "time: 2.5 ms, device: cpu\ntime: 0.5 ms, device: cuda:0\n"
    assert [one.name for one in read(few)] == ["cpu: time", "cuda:0: time"]
    assert {one.name for one in read(few * 30)} == {"time"}


def test_the_footer_of_one_of_torchs_timers_is_no_heading_of_the_next():
    text = "<Measurement object at 0x7f>\npower\n  1.52 ms\n  1 measurement, 50 runs , 1 thread\n"
    assert [one.name for one in read(text * 2)] == ["power", "power"]
