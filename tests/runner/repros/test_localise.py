import subprocess

import pytest

from runner.formats.job import Repro
from runner.repros import shell
from runner.repros.localise import gpus_needed, localise


@pytest.mark.parametrize(
    ("written", "mapped"),
    [
        ("CUDA_VISIBLE_DEVICES=4 A=1 python benchmarks/b.py", "A=1 python benchmarks/b.py"),
        ("export CUDA_VISIBLE_DEVICES=4\ntaskset -c 0-15 python benchmarks/b.py -c 3", "python benchmarks/b.py -c 3"),
        ("numactl --physcpubind=0-3 -m 0 python x.py", "python x.py"),
        (
            "/home/me/env/bin/python /home/me/pytorch/benchmarks/b.py --output=/tmp/a.csv",
            "python benchmarks/b.py --output=a.csv",
        ),
        ("cd ~/pytorch && python benchmarks/b.py", "python benchmarks/b.py"),
        ("cd pytorch/benchmarks; python b.py", "cd benchmarks; python b.py"),
        ("CUDA_VISIBLE_DEVICES= python 'a b.py'", "CUDA_VISIBLE_DEVICES= python 'a b.py'"),
    ],
)
def test_the_authors_machine_is_mapped_to_this_one_and_said(written, mapped):
    repro, notes = localise(Repro(command=written, from_thread=True), ["benchmarks/b.py"])
    assert (repro.command, bool(notes)) == (mapped, written != mapped)
    assert localise(Repro(command=written), [])[0].command == written


def test_processes_count_as_gpus_only_where_cuda_is_used():
    assert [
        gpus_needed(Repro(command="torchrun --nproc-per-node=2 a.py", files={"a.py": text}))
        for text in ("nccl", "gloo")
    ] == [2, 0]


def test_a_script_is_put_together_as_it_was_taken_apart():
    script = "A=\"x; y\" python - <<'E'\nprint('a && b')\nE\ncd $(dirname a) && b 'c\nd' | e; f"
    assert shell.join(shell.parse(script)) == script


def test_a_data_file_that_exists_is_read_where_it_is_and_a_result_is_written_to_the_tree():
    repro = Repro(command="python b.py --config /data/shapes.json --output /data/out.json", from_thread=True)
    assert localise(repro, [], lambda _: True)[0].command == "python b.py --config /data/shapes.json --output out.json"


@pytest.mark.parametrize(
    ("script", "status"),
    [
        ("[ -d out ] && rm -r out\ntrue", 0),
        ("sh -c 'exit 3' && true\ntrue", 3),
        ("sh -c 'exit 3' && true || true\ntrue", 0),
    ],
)
def test_a_guard_may_fail_and_a_benchmark_may_not(script, status):
    assert subprocess.run(["sh", "-ec", shell.failing_fast(script)]).returncode == status
