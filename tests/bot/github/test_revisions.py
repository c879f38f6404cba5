import pytest

from bot import settings
from bot.github.client import GitHub
from bot.github.links import fetch
from bot.planning import Sources, job_for
from bot.service.catch_up import catch_up
from bot.service.ticket_store import TicketStore
from bot.threads import reading, thread
from runner.formats.problem import Problem
from tests.support.github import REPO, TOKEN, private_key
from tests.support.projects import History, lib
from tests.support.service import free_port


@pytest.fixture
def sources(github):
    loaded = settings.load(github_api_url=github.url, github_token=TOKEN)
    return Sources(loaded, GitHub(loaded), REPO)


@pytest.fixture
def topic(history):
    history.git("checkout", "-qb", "topic")
    commits = [history.commit({"one.py": ""}, "One"), history.commit({"two.py": ""}, "Two")]
    history.git("checkout", "-q", "main")
    history.fill(1)
    return commits


def sides(suspect):
    return suspect.before.commit, suspect.after.commit


def test_an_open_pr_from_a_fork_is_its_merge_base_and_its_head(sources, github, history, topic):
    number = github.open_pull(topic[1], fork=True)
    history.git("branch", "-D", "topic")
    assert sides(sources.resolver(REPO).pull(number)) == (history.first, topic[1])


def test_a_ghstack_pr_is_measured_against_its_own_base(sources, github, history, topic):
    history.git("branch", "gh/me/1/base", topic[0])
    assert sides(sources.resolver(REPO).pull(github.open_pull(topic[1], base="gh/me/1/base"))) == tuple(topic)


@pytest.mark.parametrize("how", ["merge --no-ff topic -m Merge", "merge --squash topic", "cherry-pick main..topic"])
def test_a_merged_squashed_or_rebased_pr_is_all_that_landed(sources, github, history, topic, how):
    number, before = github.open_pull(topic[1], commits=2), history.git("rev-parse", "main")
    history.git(*how.split())
    after = history.commit({}, "Both") if "squash" in how else history.git("rev-parse", "main")
    github.pulls[number].update(merged=True, state="closed", merge_commit_sha=after)
    history.fill(1)
    assert sides(sources.resolver(REPO).pull(number)) == (before, after)


def test_a_pr_that_the_merge_bot_landed_twice_is_its_last_landing(sources, github, history, topic):
    number = github.open_pull(topic[1], state="closed", number=41)
    landing = "Do it (#41)\n\nAs in Pull Request resolved: #7\n\nPull Request resolved: https://github.com/o/r/pull/41"
    history.commit(lib(20), landing)
    revert = history.commit(lib(10), 'Revert "Do it (#41)"\n\nReverted https://github.com/o/r/pull/41')
    again = history.commit(lib(20), landing)
    history.commit({}, "Follow up on #41 (#410)")
    for resolver in (sources.resolver(REPO), Sources(sources.settings).resolver(None, str(history.path))):
        assert sides(resolver.pull(number)) == (revert, again) and "landed two times" in resolver.notes[0]


def test_tags_versions_and_dates_are_resolved_and_options_are_not(sources, history):
    history.git("tag", "v2.5.0")
    resolver = sources.resolver(REPO)
    assert [(r.commit, r.version) for r in map(resolver.revision, ("v2.5.0", "2.5", "2025-01-02"))] == [
        (history.first, None),
        (history.first, "2.5"),
        (None, "0.dev20250102"),
    ]
    for name in ("--all", "--output=x", "main..main", "nowhere"):
        with pytest.raises(Problem, match="is not a commit"):
            resolver.revision(name)


def test_a_suspect_in_another_repository_needs_the_operators_word(history, tmp_path):
    other = History(tmp_path / "other")
    guilty = other.commit(lib(20), "Slow (#3)")
    read = reading.read(
        thread.from_text("Caused by up/stream#3. Run `python bench.py`"), None, reading.Order(verb="repro")
    )

    def plan(**more):
        sources = Sources(settings.load(**more))
        return job_for(read, sources.resolver(REPO, str(history.path)), sources.other)

    with pytest.raises(Problem, match="not set up for"):
        plan()
    job = plan(projects={"up/stream": {"url": str(other.path)}})
    assert (job.source.name, job.suspects[0].after.commit, job.held.commit) == ("up/stream", guilty, history.first)


def test_a_file_is_fetched_at_a_permalink_and_not_from_a_strangers_branch(sources, history):
    assert (
        "latency"
        in fetch(f"https://github.com/{REPO}/blob/{history.first}/bench.py#L1", sources.github, REPO, None)["bench.py"]
    )
    assert fetch("https://github.com/some/one/blob/main/bench.py", sources.github, REPO, None) is None
    assert fetch("https://example.com/bench.py", sources.github, REPO, None) is None


@pytest.mark.parametrize("asked", [{"base": "2.4.0"}, {"base": "2.4.0", "head": "2.6.0"}])
def test_torchs_versions_can_be_overridden_in_another_projects_thread(history, tmp_path, asked):
    issue = {"number": 1, "body": "Fine on torch 2.5.1, slow on torch 2.6.0. Run `python bench.py`"}
    read = reading.read(
        thread.Thread.from_github(REPO, issue, []),
        None,
        reading.Order(verb="repro", overrides=reading.Overrides(**asked)),
    )
    sources = Sources(settings.load(projects={"pytorch/pytorch": {"url": str(History(tmp_path / "torch").path)}}))
    job = job_for(read, sources.resolver(REPO, str(history.path)), sources.other)
    assert (job.source.name, job.ends.before.version, job.ends.after.version) == ("pytorch/pytorch", "2.4.0", "2.6.0")


def test_a_pr_that_was_reverted_and_so_reopened_is_what_landed(sources, github, history, topic):
    number, before = github.open_pull(topic[1], number=41), history.git("rev-parse", "main")
    landed = history.commit(lib(20), "Do it (#41)")
    history.commit(lib(10), 'Revert "Do it (#41)"')
    assert sides(sources.resolver(REPO).pull(number)) == (before, landed)


def test_a_source_builds_version_means_its_commit(sources, history):
    assert sources.resolver(REPO).revision(f"2.15.0a0+git{history.first[:7]}").commit == history.first


def test_a_deleted_branch_does_not_block_one_below_its_name(sources, history):
    history.git("branch", "foo")
    assert sources.resolver(REPO).find("foo")
    history.git("branch", "-m", "foo", "foo/bar")
    assert sources.resolver(REPO).find("foo/bar") == history.first


def test_the_raw_buttons_link_is_fetched(sources):
    link = f"https://raw.githubusercontent.com/{REPO}/refs/heads/main/bench.py"
    assert list(fetch(link, sources.github, REPO, None)) == ["bench.py"]


def test_a_spent_limit_for_gists_does_not_pause_the_app(github):
    client = GitHub(settings.load(github_api_url=github.url, github_app_id=7, github_app_key=private_key()))
    github.faults.append(("GET", "/gists", "limit"))
    with pytest.raises(Problem, match="anonymous"):
        fetch("https://gist.github.com/someone/abcdef", client, REPO, None)
    assert client.repo(REPO).get("")["full_name"] == REPO


def test_a_delivery_that_keeps_failing_is_asked_for_only_a_few_times(github):
    loaded = settings.load(github_api_url=github.url, github_app_id=7, github_app_key=private_key())
    github.hook, store = f"http://127.0.0.1:{free_port()}/webhook", TicketStore.open(loaded)
    github.comment(github.open_issue(""), "@perfbot help")
    for _ in range(10):
        catch_up(loaded, store, GitHub(loaded))
    assert len(github.deliveries) == 6
