"""The `perfbot watch` commands and their options."""

import functools
from pathlib import Path
from typing import Annotated

import typer

from perfbot.options import AsJson, Budget, Command, Config, Direction, Image, Metric, Python, Repo, Timeout, Where

app = typer.Typer(
    help="Keep benchmarks, measure them again and again, and report when one gets slower.", no_args_is_help=True
)
Name = Annotated[str, typer.Argument(help="The benchmark's name.")]


@app.command()
def add(
    name: Name,
    command: Command,
    repo: Repo = None,
    metric: Metric = None,
    better: Direction = None,
    timeout: Timeout = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Change the benchmark of that name. Its history stays.")
    ] = False,
    sandbox: Where = None,
    image: Image = None,
    python: Python = None,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Put your own command on the repository's watch list. Nothing is run yet."""
    from perfbot import watch_list

    choice = {"metric": metric, "better": better and better.value, "timeout_s": timeout}
    watch_list.add(
        name,
        command,
        choice,
        watch_list.Opened(repo, config, as_json),
        replace=replace,
        chose_environment=bool(sandbox or image or python),
    )


@app.command()
def run(
    revision: Annotated[str, typer.Argument(help="A commit, a branch, a tag, a version or `nightly`.")] = "HEAD",
    repo: Repo = None,
    post: Annotated[bool, typer.Option("--post", help="Post what is found on GitHub, as the service would.")] = False,
    sandbox: Where = None,
    image: Image = None,
    python: Python = None,
    timeout: Timeout = None,
    budget: Budget = None,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Measure the list at one revision, and investigate any step. A thread's repro runs in Docker by default."""
    from perfbot import measuring, watch_list, watch_run

    settings_for = functools.partial(measuring.settings_for, config, sandbox, image, python, timeout, budget)
    watch_run.run(revision, watch_list.Opened(repo, config, as_json), settings_for, post=post)


@app.command("list")
def show(repo: Repo = None, as_json: AsJson = False, config: Config = None) -> None:
    """Show the benchmarks, who approved each, and their histories."""
    from perfbot import watch_list

    watch_list.show(watch_list.Opened(repo, config, as_json))


@app.command()
def remove(
    name: Name,
    delete_history: Annotated[
        bool, typer.Option("--delete-history", help="Also delete its history, for good.")
    ] = False,
    repo: Repo = None,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Drop a benchmark. Its history is back if you add it again."""
    from perfbot import watch_list

    watch_list.remove(name, watch_list.Opened(repo, config, as_json), with_its_history=delete_history)


@app.command()
def resume(
    name: Annotated[str | None, typer.Argument(help="Default: all that are paused.")] = None,
    repo: Repo = None,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Measure paused benchmarks again."""
    from perfbot import watch_list

    watch_list.resume(name, watch_list.Opened(repo, config, as_json))


@app.command()
def export(
    folder: Annotated[Path, typer.Argument(file_okay=False)],
    repo: Repo = None,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Write the list as files that a team can review."""
    from perfbot import watch_list

    watch_list.export(folder, watch_list.Opened(repo, config, as_json))


@app.command("import")
def take_in(
    folder: Annotated[Path, typer.Argument(exists=True, file_okay=False)],
    repo: Repo = None,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Add or update the benchmarks of an exported folder."""
    from perfbot import watch_list

    watch_list.take_in(folder, watch_list.Opened(repo, config, as_json))
