import html
import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import requests

from tests.support.github import REPO, TOKEN
from tests.support.projects import BENCH, SAMPLES, lib, perfbot, perfbot_json, publish


def test_help_loads_nothing_heavy():
    imported = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "perfbot", "--help"], capture_output=True, text=True, check=True
    ).stderr
    assert "typer" in imported and not re.search(
        r"\| +(scipy|numpy|flask|dbos|docker|github|torch|pydantic)\b", imported
    )


def test_compare_prints_the_contracts_keys_and_takes_the_users_own_script(history):
    history.commit(lib(20))
    (history.path / "mine.py").write_text(BENCH)
    report = perfbot_json(
        "compare", "main~1", "main", "--html", "../r.html", "--", "python", "mine.py", cwd=history.path
    )
    assert {
        "format",
        "verdict",
        "metrics",
        "kernels",
        "cause",
        "culprits",
        "range",
        "builds",
        "failure",
        "runs",
    } <= set(report)
    assert {"name", "unit", "better", "before", "after", "ratio", "interval", "verdict"} <= set(report["metrics"][0])
    assert (report["format"], report["verdict"]) == (2, "slower") and "<svg" in Path("r.html").read_text()


def test_compare_says_when_it_leaves_out_uncommitted_edits_and_how_to_measure_them(history):
    (history.path / "lib/__init__.py").write_text(lib(20)["lib/__init__.py"])
    (history.path / "bench.py").write_text(BENCH + "# edited")
    index = (history.path / ".git/index").read_bytes()
    done = perfbot("compare", "main", "HEAD", "--", "python", "bench.py", cwd=history.path)
    for sentence in ("Both sides are", "Uncommitted edits to"):
        assert sentence in done.stdout and sentence in done.stderr.partition("Run 1")[0]
    assert "`lib/__init__.py`" in done.stdout and (history.path / ".git/index").read_bytes() == index
    stash = history.git("stash", "create")
    report = perfbot_json("compare", "HEAD", stash, "--", "python", "bench.py", cwd=history.path)
    assert report["verdict"] == "slower" and not any("Uncommitted" in note for note in report["notes"])


def test_looking_for_uncommitted_edits_starts_no_filter_and_spares_a_script_that_comes_along(history):
    history.commit({".gitattributes": "*.py filter=mine"})
    history.git("config", "filter.mine.clean", "touch .git/filtered; cat")
    history.git("config", "filter.mine.required", "true")
    (history.path / "mine.py").write_text(BENCH)
    history.git("add", "mine.py")
    (history.path / ".git/filtered").unlink()
    (history.path / "lib/__init__.py").write_text(lib(20)["lib/__init__.py"])
    report = perfbot_json("compare", "main~1", "main", "--", "python", "mine.py", cwd=history.path)
    assert report["notes"][0].startswith("Uncommitted edits to `lib/__init__.py` are")
    assert not (history.path / ".git/filtered").exists()


def test_repro_reads_a_thread_on_github_and_posts_only_when_told(history, github):
    history.commit(lib(20), "Slow (#7)")
    issue = github.open_issue(f"Since #7:\n```python\n{BENCH}```")
    env = {"PERFBOT_GITHUB_API_URL": github.url, "PERFBOT_GITHUB_TOKEN": TOKEN}
    for flags, posted in (((), 0), (("--post",), 1)):
        done = perfbot("repro", f"https://github.com/{REPO}/issues/{issue}", "--sandbox", "local", *flags, env=env)
        assert (done.returncode, len(github.replies(issue))) == (0, posted) and done.stdout.startswith("**Reproduced")


def test_a_thread_that_names_only_versions_compares_their_wheels(history, tmp_path):
    history.commit({"pyproject.toml": "[project]\nname = 'lib'\n"})
    for version, cost in (("0.3.0", 10), ("0.4.0", 20)):
        publish(tmp_path / "index", "lib", version, lib(cost))
    Path("t.md").write_text(f"Fine on 0.3.0, slow on 0.4.0.\n```python\n{BENCH}```")
    report = perfbot_json(
        "repro",
        "t.md",
        "--repo",
        history.path,
        "--sandbox",
        "local",
        env={"PERFBOT_INDEX_URL": str(tmp_path / "index")},
    )
    assert (report["verdict"], report["builds"][0]["kind"], report["range"]["bad"]) == ("slower", "wheel", "0.4.0")


def test_a_thread_never_falls_back_to_the_local_sandbox(history):
    history.commit(lib(20), "Slow (#7)")
    Path("t.md").write_text("Since #7: `python bench.py`")
    done = perfbot("repro", "t.md", "--repo", history.path, env={"DOCKER_HOST": f"unix://{Path.cwd()}/none.sock"})
    assert done.returncode == 1 and "No container engine answered" in done.stdout


def test_pasted_kernels_are_diffed_straight_from_the_thread():
    done = perfbot("repro", SAMPLES / "threads/47_pasted_kernels_no_repro.json", "--sandbox", "local")
    assert (
        done.returncode == 1 and "a persistent reduction became a reduction" in done.stdout and "```diff" in done.stdout
    )


def test_extract_metrics_and_diff_print_json_or_text():
    thread, output, captures = (
        SAMPLES / "threads/45_two_scripts_import.json",
        SAMPLES / "outputs/o13_ipython_timeit.txt",
        SAMPLES / "captures/int8_gemv",
    )
    assert set(perfbot_json("extract", thread)["files"]) == {"gated.py", "time_gated.py"}
    assert perfbot_json("metrics", output)["metrics"][0] == {
        "name": "timeit 1",
        "value": 688,
        "unit": "us",
        "better": "lower",
    }
    assert (
        perfbot_json("diff", captures / "before/inference.py", captures / "after/inference.py")["cause"]["kind"]
        == "workload"
    )
    assert "File gated.py" in perfbot("extract", thread).stdout and "688 us" in perfbot("metrics", output).stdout


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        ("extract nowhere.md", 2, "is not a file"),
        ("compare a b --repo nowhere -- true", 2, "is not a git repository"),
        ("compare main nowhere --repo project -- true", 1, "`nowhere` is not a commit"),
        ("compare main main --repo project --timeout 0 -- true", 2, "above 0"),
        ("compare main main --repo project --metric nope -- python bench.py", 1, "Choose from"),
        ("diff project/bench.py project/bench.py", 2, "holds no generated kernel"),
        ("serve", 2, "PERFBOT_WEBHOOK_SECRET"),
        ("serve --config wrong.toml", 2, "Did you mean `sandbox`?"),
    ],
)
def test_bad_input_is_named(history, arguments, status, said):
    Path("wrong.toml").write_text("sandbx = 'local'")
    done = perfbot(*arguments.split())
    assert done.returncode == status and said in done.stdout + done.stderr and "Traceback" not in done.stderr


def test_setup_makes_an_app_whose_credentials_doctor_accepts(github):
    Path("perfbot.toml").write_text(
        f"github_api_url = '{github.url}'\npublic_url = 'https://old.example.com'\n"
        "repos = []\n[projects.'a/b']\npackage = 'c'\n"
    )
    command = [
        sys.executable,
        "-m",
        "perfbot",
        "setup",
        "--url",
        "https://bot.example.com",
        "--repo",
        REPO,
        "--port",
        "0",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as setup:
        try:
            page = requests.get(re.search(r"http://\S+", setup.stdout.readline())[0]).text
            manifest, state = (
                json.loads(html.unescape(re.search(r'value="(.*?)"', page)[1])),
                re.search(r"state=([\w-]+)", page)[1],
            )
            assert requests.get(manifest["redirect_url"], {"code": "the-code", "state": "forged"}).status_code == 403
            assert (
                "installations/new" in requests.get(manifest["redirect_url"], {"code": "the-code", "state": state}).text
            )
            assert setup.wait(30) == 0
        finally:
            setup.kill()
    assert (
        manifest["default_permissions"]["contents"] == "read" and Path("perfbot.toml").stat().st_mode & 0o777 == 0o600
    )
    assert manifest["hook_attributes"]["url"] == "https://bot.example.com/webhook" and REPO in page
    assert f"/organizations/{REPO.partition('/')[0]}/settings/apps/new" in page
    saved = tomllib.loads(Path("perfbot.toml").read_text())
    assert (saved["public_url"], saved["repos"], saved["projects"]) == (
        "https://bot.example.com",
        [REPO],
        {"a/b": {"package": "c"}},
    )
    assert {"numpy", "transformers"} <= set(saved["allowed_packages"])
    assert re.search(r"ok +credentials +the App", perfbot("doctor", "--no-runner").stdout)


def test_doctor_gives_a_remedy_for_each_fault(github):
    env = {
        "PERFBOT_GITHUB_API_URL": github.url,
        "PERFBOT_GITHUB_TOKEN": "wrong",
        "PERFBOT_REPOS": REPO,
        "PERFBOT_WEBHOOK_SECRET": "s",
    }
    env |= {
        "PERFBOT_DATABASE_URL": f"postgresql://me:secret-word@/x?host={Path.cwd()}",
        "DOCKER_HOST": f"unix://{Path.cwd()}/none.sock",
    }
    done = perfbot("doctor", env=env)
    assert {"credentials", "database", "engine"} <= set(re.findall(r"FAULT (\w+)", done.stdout))
    assert done.returncode == 1 and "Start Docker" in done.stdout and "secret-word" not in done.stdout


def test_swapped_ends_get_a_hint_and_the_command_to_run_it_again_keeps_its_flags(history):
    history.commit(lib(20))
    done = perfbot("bisect", "main", "main~", "--python", sys.executable, "--", "python", "bench.py", cwd=history.path)
    assert "swapped" in done.stdout
    assert re.search(rf"perfbot compare \w+ \w+ --sandbox local --python {re.escape(sys.executable)} --", done.stdout)


def test_a_users_module_named_like_ours_does_not_hide_it(tmp_path):
    (tmp_path / "runner.py").write_text("raise SystemExit(9)")
    assert re.fullmatch(r"perfbot \d\S+\n", perfbot("--version", cwd=tmp_path).stdout)


def test_a_fix_takes_the_repro_of_the_issue_that_it_names_as_in_the_service(history, github):
    issue = github.open_issue(f"It is slow:\n```python\n{BENCH}```")
    history.git("checkout", "-qb", "fix")
    pull = github.open_pull(history.commit(lib(5)), f"Fixes #{issue}")
    env = {"PERFBOT_GITHUB_API_URL": github.url, "PERFBOT_GITHUB_TOKEN": TOKEN}
    assert perfbot("repro", f"{REPO}#{pull}", "--sandbox", "local", env=env).stdout.startswith("**The fix works")


@pytest.mark.parametrize(
    ("url", "repos", "reason"),
    [
        ("perfbot.example", "a/b", "not a web address"),
        ("https://", "a/b", "not a web address"),
        ("https://x.example", "a/b,c/d", "one owner"),
    ],
)
def test_setup_refuses_at_once_what_could_not_work(url, repos, reason):
    done = perfbot("setup", "--url", url, "--repo", repos)
    assert done.returncode == 2 and reason in done.stderr
