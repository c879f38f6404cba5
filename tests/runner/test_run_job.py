import socket
import threading
import uuid

import pytest
from pydantic import SecretStr

from runner.formats.job import Repro, Source
from runner.run_job import run_job
from runner.sandboxes import programs
from tests.support.projects import BENCH, History, environment_with, is_running, lib
from tests.support.waiting import until


@pytest.mark.parametrize(("cost", "verdict"), [(13, "slower"), (7, "faster"), (10.01, "no_change")])
def test_the_verdict_follows_the_printed_time(history, settings, cost, verdict):
    after = history.commit(lib(cost), "Change the cost (#7)")
    report = run_job(history.job(history.first, after), settings)
    metric = report.metrics[0]
    assert (report.verdict, metric.name, metric.unit) == (verdict, "latency", "ms")
    assert metric.ratio == pytest.approx(cost / 10, rel=0.02)
    assert metric.interval[0] < metric.ratio < metric.interval[1]
    assert [(c.commit, c.pr) for c in report.culprits] == ([(after, 7)] if verdict == "slower" else [])
    assert [build.kind for build in report.builds] == ["checkout", "checkout"]


def test_noise_ends_inconclusive_with_what_was_ruled_out(history, settings, tmp_path):
    wild = f"""import lib, pathlib
count = pathlib.Path({str(tmp_path)!r}, "count" + lib.SIDE)
count.write_text(count.read_text() + "x" if count.exists() else lib.SIDE)
print("latency:", (10.5, 25.5, 16.5)[len(count.read_text()) % 3], "ms")
"""
    before = history.commit({"bench.py": wild, **lib(1, "SIDE = 'a'\n")})
    report = run_job(
        history.job(before, history.commit(lib(1, "SIDE = 'bb'\n"))), settings.model_copy(update={"max_pairs": 6})
    )
    assert report.verdict == "inconclusive"
    assert "ruled out" in report.reason and not report.culprits


def test_a_script_that_prints_no_timing_has_its_process_timed(history, settings):
    before = history.commit({"bench.py": "import lib, time\ntime.sleep(lib.cost())\nprint(0.25)\n", **lib(0)})
    report = run_job(history.job(before, history.commit(lib(0.4))), settings)
    assert (report.verdict, report.metrics[0].name) == ("slower", "process time")


def test_a_control_never_decides_and_is_mentioned_when_it_moves(history, settings):
    before = history.commit({"bench.py": 'import lib\nprint(f"eager: {lib.cost()} ms\\ncompiled: 5.25 ms")\n'})
    report = run_job(history.job(before, history.commit(lib(20))), settings)
    assert report.verdict == "no_change"
    assert any("control `eager` moved" in note for note in report.notes)


def test_a_unit_that_changes_between_the_sides_is_converted(history, settings):
    before = history.commit({"bench.py": "import lib\nprint('step:', lib.cost())\n", **lib("'980 us'")})
    metric = run_job(history.job(before, history.commit(lib("'1.47 ms'"))), settings).metrics[0]
    assert (metric.unit, metric.before, metric.ratio) == ("us", 980, pytest.approx(1.5))


def test_a_file_that_the_command_appends_to_is_read_afresh_in_each_run(history, settings):
    script = (
        "import lib, sys\nwith open(sys.argv[2], 'a') as f:\n   "
        " f.write(f'name,abs_latency\\nbert,{lib.cost()}.5\\n')\n"
    )
    before = history.commit({"bench.py": script})
    report = run_job(history.job(before, history.commit(lib(20)), "python bench.py --output test.csv"), settings)
    assert (report.metrics[0].name, report.metrics[0].before, report.metrics[0].after) == (
        "bert / abs_latency",
        10.5,
        20.5,
    )
    assert history.git("status", "--porcelain") == ""


def test_one_printed_digit_is_not_enough_for_a_verdict(history, settings):
    before = history.commit({"bench.py": "import lib\nprint(f'took {lib.cost():.2f} s')\n", **lib(0.0149)})
    report = run_job(history.job(before, history.commit(lib(0.0151))), settings)
    assert report.verdict == "inconclusive" and "too few digits" in report.reason


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("raise ValueError('no such shape')", "ValueError: no such shape"),
        ("import os; os.kill(os.getpid(), 11)", "SIGSEGV"),
        ("import time; time.sleep(600)", "timed out"),
        ("while True: print('x' * 9999)", "flooded"),
        ("import sys; sys.exit(0)", "is missing"),
        ("import left_out_of_the_image", "`left_out_of_the_image`"),
    ],
)
def test_a_broken_side_fails_with_its_reason_and_no_timing(history, settings, code, said):
    after = history.commit(lib(10, code + "\n"))
    report = run_job(history.job(history.first, after, timeout_s=3 if "sleep" in code else 60), settings)
    assert (report.verdict, report.failure.side, report.metrics) == ("failed", "after", ())
    assert said in report.failure.message


def test_two_sides_that_fail_differently_give_both_reasons(history, settings):
    before, after = (history.commit(lib(10, f"raise {error}\n")) for error in ("KeyError(1)", "ValueError(2)"))
    failure = run_job(history.job(before, after), settings).failure
    assert failure.side == "both" and "KeyError: 1" in failure.message and "ValueError: 2" in failure.message


def test_a_crash_behind_a_pipe_or_before_another_command_is_still_a_failure(history, settings):
    after = history.commit(lib(10, "print('latency: 1.5 ms'); raise SystemExit(3)\n"))
    for command in ("python bench.py | cat", "python bench.py\necho done", "python bench.py && true\necho done"):
        assert run_job(history.job(history.first, after, command), settings).verdict == "failed"


def test_children_that_detach_themselves_are_ended(history, settings):
    marker = f"stray-{uuid.uuid4()}"
    spawn = (
        "import subprocess, sys\nsubprocess.Popen([sys.executable, '-c', 'import time; time.sleep(600)',"
        f" {marker!r}], start_new_session=True, env={{}})\n"
    )
    before = history.commit({"bench.py": spawn + BENCH})
    assert run_job(history.job(before, history.commit(lib(20))), settings).verdict == "slower"
    assert not is_running(marker)


def test_stopping_a_job_ends_its_run_and_keeps_only_its_journal(history, settings):
    marker, stop = f"slow-{uuid.uuid4()}", threading.Event()
    threading.Thread(target=lambda: (until(lambda: is_running(marker)), stop.set())).start()
    job = history.job(history.first, history.fill(1)[0], f"python -c 'import time; time.sleep(600)' {marker}")
    assert run_job(job, settings, cancel=stop).stopped == "cancelled"
    assert not is_running(marker)
    assert [path.name for path in settings.data_dir.glob("jobs/*/*")] == ["journal"]


def test_the_installed_copy_is_never_measured_in_place_of_the_commit(history, settings, tmp_path):
    settings = settings.model_copy(update={"python": environment_with(tmp_path / "env", lib(999))})
    after = history.commit(lib(20))
    for command in ("python bench.py", "PYTHONPATH=/nowhere python3 bench.py"):
        assert run_job(history.job(history.first, after, command), settings).metrics[0].ratio == pytest.approx(
            2, rel=0.02
        )
    sneaky = "import site, sys\nsys.path.insert(0, site.getsitepackages()[0])\n" + BENCH
    job = history.job(history.first, after, repro=Repro(command="python mine.py", files={"mine.py": sneaky}))
    assert "not from the build under test" in run_job(job, settings).failure.message


def test_a_repro_that_never_imports_the_package_cannot_clear_it(history, settings):
    report = run_job(
        history.job(history.first, history.commit(lib(20)), "python -c \"print('latency: 5.5 ms')\""), settings
    )
    assert report.verdict == "inconclusive" and "never imported `lib`" in report.reason


def test_an_environments_own_sitecustomize_still_runs(history, settings, tmp_path):
    python = environment_with(tmp_path / "env", {"sitecustomize.py": "FACTOR = 3\n"})
    before = history.commit(
        {"bench.py": "import lib, sitecustomize\nprint('t:', lib.cost() * sitecustomize.FACTOR, 'ms')\n"}
    )
    report = run_job(history.job(before, history.commit(lib(20))), settings.model_copy(update={"python": python}))
    assert (report.metrics[0].before, report.metrics[0].after) == (30, 60)


def test_a_benchmark_that_differs_between_the_sides_runs_in_one_version(history, settings):
    after = history.commit({"bench.py": BENCH.replace("lib.cost()", "lib.cost() * 5"), "new.py": BENCH})
    for command in ("python bench.py", "python new.py"):
        report = run_job(history.job(history.first, after, command), settings)
        assert report.verdict == "no_change" and "both ran the version" in report.notes[0]


@pytest.mark.parametrize("root", ["src", "packages/one/src", "code"])
def test_other_layouts_are_imported(settings, tmp_path, root):
    history = History(tmp_path / "p", {"bench.py": BENCH, f"{root}/lib/__init__.py": "def cost(): return 10\n"})
    after = history.commit({f"{root}/lib/__init__.py": "def cost(): return 20\n"})
    assert run_job(history.job(history.first, after), settings).verdict == "slower"


def test_a_strangers_code_gets_no_secret_from_the_environment(history, settings, monkeypatch):
    for name in ("PERFBOT_WEBHOOK_SECRET", "GITHUB_TOKEN", "SOME_OTHER_THING"):
        monkeypatch.setenv(name, "hunter2-hunter2")
    repro = Repro(
        command="python -c 'import os; print([v for v in os.environ.values() if \"hunter\" in v]); exit(1)'",
        from_thread=True,
    )
    assert run_job(history.job(history.first, history.fill(1)[0], repro=repro), settings).failure.log == "[]"


def test_a_repro_that_needs_more_gpus_than_there_are_is_refused(history, settings):
    repro = Repro(command="NGPU=64 ./train.sh", from_thread=True)
    report = run_job(history.job(history.first, history.fill(1)[0], repro=repro), settings)
    assert "needs 64 GPUs" in report.failure.message and report.runs == 0


def test_time_lost_in_python_names_the_function(history, settings):
    timed = (
        "import lib, time\nstart = time.perf_counter()\nlib.cost()\nprint('took', time.perf_counter() - start, 's')\n"
    )
    module = "import time\ndef check():\n    time.sleep(0.2)\ndef cost():\n    time.sleep(0.02)\n"
    before = history.commit({"bench.py": timed, "lib/__init__.py": module})
    cause = run_job(history.job(before, history.commit({"lib/__init__.py": module + "    check()\n"})), settings).cause
    assert cause.kind == "host" and "at `lib/__init__.py:3` in `check`" in cause.summary


def test_with_no_evidence_the_cause_is_unknown(history, settings):
    assert run_job(history.job(history.first, history.commit(lib(20))), settings).cause.kind == "unknown"


def test_a_slowdown_in_one_of_several_like_named_lines_is_not_no_change(history, settings):
    before = history.commit(
        {"bench.py": "import lib\nfor t in (1.5, 2.5, 3.5, lib.cost()):\n    print('time:', t, 'ms')\n"}
    )
    report = run_job(history.job(before, history.commit(lib(20))), settings)
    assert report.verdict == "inconclusive" and "value number 4" in report.reason


def test_a_change_to_the_very_program_that_is_started_is_not_cleared(history, settings):
    before, after = (history.commit({"generate.py": f"import lib\nprint('t: {cost} ms')"}) for cost in (1.5, 9.5))
    assert run_job(history.job(before, after, "python generate.py"), settings).verdict == "inconclusive"


def test_a_slower_time_that_does_not_decide_stands_in_the_way_of_no_change(history, settings):
    before = history.commit({"bench.py": 'import lib\nprint(f"sum: 1.25 ms\\nmax: {lib.cost()} ms")\n'})
    job = history.job(before, history.commit(lib(20)))
    report = run_job(job, settings)
    assert report.verdict == "inconclusive" and "`max` did" in report.reason
    assert run_job(job.model_copy(update={"metric": "sum"}), settings).verdict == "no_change"


def test_the_budget_ends_a_run_that_would_outlast_it(history, settings):
    job = history.job(history.first, history.fill(1)[0], "sleep 600", timeout_s=900)
    report = run_job(job, settings.model_copy(update={"budget_s": 1}))
    assert (report.verdict, report.stopped) == ("inconclusive", "budget") and "budget" in report.reason


@pytest.mark.parametrize("secret", ['pass"word99', "pässword99"])
def test_a_secret_is_blanked_whatever_its_characters(history, settings, secret):
    after = history.commit(lib(10, f"raise ValueError({secret!r})\n"))
    report = run_job(history.job(history.first, after), settings.model_copy(update={"git_token": SecretStr(secret)}))
    assert "ValueError: [secret]" in report.failure.message and "word99" not in report.model_dump_json()


@pytest.mark.parametrize("slow", ["clone", "install"])
def test_a_clone_or_an_install_that_hangs_can_be_cancelled(history, settings, slow):
    cancel = threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url, connections = f"http://127.0.0.1:{silent.getsockname()[1]}/x", []
        threading.Thread(target=lambda: (connections.append(silent.accept()), cancel.set()), daemon=True).start()
        job = history.job(history.first, history.fill(1)[0], repro=Repro(command="true", requirements=("helper",)))
        job = job.model_copy(update={"source": Source(location=url)} if slow == "clone" else {})
        settings = settings.model_copy(update={"index_url": SecretStr(url), "allowed_packages": ("*",)})
        assert run_job(job, settings, cancel=cancel).stopped == "cancelled"


def test_an_install_that_times_out_is_a_failure_with_a_reason(history, settings, monkeypatch):
    monkeypatch.setattr(programs, "_TIMEOUT_S", 2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = SecretStr(f"http://127.0.0.1:{silent.getsockname()[1]}")
        job = history.job(history.first, history.fill(1)[0], repro=Repro(command="true", requirements=("helper",)))
        report = run_job(job, settings.model_copy(update={"index_url": url, "allowed_packages": ("*",)}))
    assert "`uv` did not finish" in report.failure.message


def test_a_side_that_fell_back_to_the_cpu_is_not_compared_with_one_on_the_gpu(history, settings):
    on_gpu = "from perfbot_probe import hooks\nhooks.facts['peak_device_bytes'] = 2**20\n"
    report = run_job(history.job(history.commit(lib(10, on_gpu)), history.commit(lib(200))), settings)
    assert (report.verdict, report.objections) == ("inconclusive", ("devices_differ",))


def test_an_amd_gpu_that_cannot_be_used_is_mentioned(history, settings, monkeypatch):
    monkeypatch.setattr("runner.sandboxes.machine._ROCM_DEVICE", history.path)
    assert any("AMD" in note for note in run_job(history.job(history.first, history.commit(lib(20))), settings).notes)


def test_a_repro_that_prints_the_version_beside_its_time_is_compared(history, settings):
    history.commit({"bench.py": BENCH.replace('f"latency', 'f"Torch {lib.VERSION}. Latency')})
    before, after = (history.commit(lib(cost, f"VERSION = '2.{cost}.0+cu{cost}'")) for cost in (10, 20))
    assert run_job(history.job(before, after), settings).verdict == "slower"
