"""The commands and their options. Each imports what it needs when it runs, so that `--help` is quick."""

import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from perfbot import watch_cli
from perfbot.options import (
    AsJson,
    Budget,
    Config,
    Direction,
    FailOn,
    Html,
    Image,
    Labels,
    Metric,
    Python,
    Repo,
    Sizes,
    Thread,
    Timeout,
    Where,
)

if TYPE_CHECKING:
    from perfbot.own_commands import Typed

app = typer.Typer(
    help="Reproduce a PyTorch slowdown, explain it, and find the commit behind it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(watch_cli.app, name="watch")


def _show_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print("perfbot", version("perfbot"))
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    pass


@app.command()
def repro(
    thread: Thread,
    repo: Repo = None,
    base: Annotated[str | None, typer.Option(help="The fast side, in place of what the thread says.")] = None,
    head: Annotated[str | None, typer.Option(help="The slow side, in place of what the thread says.")] = None,
    suspect: Annotated[str | None, typer.Option(help="The PR or commit to test.")] = None,
    reading: Annotated[
        int | None, typer.Option(help="The number of the reading to run, as `extract` lists them.")
    ] = None,
    compare: Annotated[str | None, typer.Option(help="One of two printed timings to compare.")] = None,
    with_: Annotated[str | None, typer.Option("--with", help="The other one.")] = None,
    values: Annotated[list[str] | None, typer.Option("--set", help="NAME=VALUE, for a variable of the script.")] = None,
    sizes: Sizes = None,
    fail_on: FailOn = None,
    post: Annotated[bool, typer.Option("--post", help="Post the reply in the thread.")] = False,
    sandbox: Where = None,
    image: Image = None,
    python: Python = None,
    timeout: Timeout = None,
    budget: Budget = None,
    metric: Metric = None,
    better: Direction = None,
    as_json: AsJson = False,
    html: Html = None,
    config: Config = None,
) -> None:
    """Run a thread's repro on both sides, and print the reply. Uses the docker sandbox by default."""
    from perfbot import measuring, threads
    from runner.formats.job import Sweep

    settings = measuring.settings_for(config, sandbox, image, python, timeout, budget, own_command=False)
    asked = {"base": base, "head": head, "suspect": suspect, "metric": metric, "better": better and better.value}
    chosen = {
        "reading": reading,
        "compare": compare,
        "with_": with_,
        "set": values,
        "sweep": sizes and Sweep.of(*sizes),
    }
    threads.repro(
        thread, repo, {**asked, **chosen}, settings, measuring.Output(as_json, html, fail_on or ()), post=post
    )


class _WithACommand(TyperCommand):
    """Click drops the `--` that parts the revisions from the command, so this counts the words behind it."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ctx.meta["words"] = len(args) - args.index("--") - 1 if "--" in args else None
        return super().parse_args(ctx, args)


def _parted(context: typer.Context, arguments: list[str] | None, most: int) -> tuple[list[str], list[str]]:
    """The revisions and the command."""
    given = arguments or []
    if (sizes := context.params.get("sizes")) and sizes[1].endswith(","):
        raise typer.BadParameter("write the values of -L without spaces, as in `-L size 64,4096`")
    count = most if context.meta["words"] is None else len(given) - context.meta["words"]
    if count > most:
        raise typer.BadParameter(f"give at most {most} revisions before `--`, and the command after it")
    return given[:count], given[count:]


def _typed(options: dict[str, Any]) -> "Typed":
    from perfbot import measuring, own_commands
    from runner.formats.job import Sweep

    config, sandbox, image, python = (options[name] for name in ("config", "sandbox", "image", "python"))
    return own_commands.Typed(
        repo=options["repo"],
        settings=measuring.settings_for(
            config, sandbox, image, python, options["timeout"], options["budget"], own_command=True
        ),
        output=measuring.Output(options["as_json"], options["html"], options.get("fail_on") or ()),
        metric=options["metric"],
        better=options["better"] and options["better"].value,
        sweep=options.get("sizes") and Sweep.of(*options["sizes"]),
    )


def _between_revisions(name: str, shown: str, summary: str) -> None:
    @app.command(name, help=summary, cls=_WithACommand)
    def command(
        context: typer.Context,
        arguments: Annotated[list[str] | None, typer.Argument(metavar=f"{shown} -- COMMAND…", help=_REVISIONS)] = None,
        repo: Repo = None,
        suite: Annotated[str | None, typer.Option(help="A suite of .github/perfbot.toml, in place of COMMAND.")] = None,
        sizes: Sizes = None,
        fail_on: FailOn = None,
        sandbox: Where = None,
        image: Image = None,
        python: Python = None,
        timeout: Timeout = None,
        budget: Budget = None,
        metric: Metric = None,
        better: Direction = None,
        as_json: AsJson = False,
        html: Html = None,
        config: Config = None,
    ) -> None:
        from perfbot import own_commands

        revisions, words = _parted(context, arguments, 2)
        if (name == "bisect" and len(revisions) < 2) or (suite and words):
            raise typer.BadParameter(f"give {shown}, and then either `-- COMMAND` or `--suite NAME`")
        own_commands.compare(revisions, words, suite, _typed(locals()), searches=name == "bisect")


_REVISIONS = "Each revision is a commit, a tag, a #PR or a version. The command runs in a copy of each."
_between_revisions(
    "compare", "[BASE [HEAD]]", "Time your own command on two revisions: by default, HEAD and the working folder."
)
_between_revisions("bisect", "GOOD BAD", "Find the commit, and the hunk, that made your own command slower.")


@app.command()
def versus(
    first: Annotated[str, typer.Argument(metavar='"CMD A"', help="The command to compare with, in quotation marks.")],
    second: Annotated[str, typer.Argument(metavar='"CMD B"', help="The command that may be slower.")],
    repo: Repo = None,
    sizes: Sizes = None,
    fail_on: FailOn = None,
    sandbox: Where = None,
    image: Image = None,
    python: Python = None,
    timeout: Timeout = None,
    budget: Budget = None,
    metric: Metric = None,
    better: Direction = None,
    as_json: AsJson = False,
    html: Html = None,
    config: Config = None,
) -> None:
    """Time two commands in the working folder, and explain the difference."""
    from perfbot import own_commands

    own_commands.versus((first, second), _typed(locals()))


@app.command(cls=_WithACommand)
def tune(
    context: typer.Context,
    arguments: Annotated[list[str], typer.Argument(metavar="[REVISION] -- COMMAND…", help=_REVISIONS)],
    repo: Repo = None,
    sizes: Sizes = None,
    sandbox: Where = None,
    image: Image = None,
    python: Python = None,
    timeout: Timeout = None,
    budget: Budget = None,
    metric: Metric = None,
    better: Direction = None,
    as_json: AsJson = False,
    html: Html = None,
    config: Config = None,
) -> None:
    """Find the settings that make your own command faster: by default, in the working folder."""
    from perfbot import own_commands

    revisions, words = _parted(context, arguments, 0 if context.meta["words"] is None else 1)
    own_commands.tune(next(iter(revisions), None), words, _typed(locals()))


@app.command()
def extract(thread: Thread, as_json: AsJson = False, config: Config = None) -> None:
    """Show what a thread would run, and between which revisions."""
    from perfbot import threads

    threads.extract(thread, config, as_json=as_json)


@app.command()
def metrics(
    file: Annotated[
        Path, typer.Argument(help="A benchmark's output; - for stdin.", exists=True, dir_okay=False, allow_dash=True)
    ],
    as_json: AsJson = False,
) -> None:
    """List the metrics in a benchmark's output."""
    from perfbot import outputs

    outputs.metrics(file, as_json=as_json)


@app.command()
def diff(
    before: Annotated[
        Path, typer.Argument(help="A generated module, a pasted kernel, or a folder of modules.", exists=True)
    ],
    after: Annotated[Path, typer.Argument(exists=True)],
    as_json: AsJson = False,
    html: Html = None,
) -> None:
    """Match the kernels of two generated modules, and show what changed."""
    from perfbot import kernels

    kernels.diff(before, after, html, as_json=as_json)


@app.command()
def schema() -> None:
    """Print the JSON Schema of a report."""
    print(Path(__file__).with_name("report.schema.json").read_text("utf-8"), end="")


@app.command()
def skill() -> None:
    """Print a skill file that teaches a coding agent to use perfbot."""
    print((Path(__file__).parent / "skills/perfbot/SKILL.md").read_text("utf-8"), end="")


@app.command()
def event(
    file: Annotated[
        Path,
        typer.Argument(help="A webhook payload. GITHUB_EVENT_NAME says of which event.", exists=True, dir_okay=False),
    ],
    config: Config = None,
) -> None:
    """Handle one GitHub event to its final reply, with no server. Uses the docker sandbox by default."""
    from perfbot import hosting

    hosting.event(file, config)


@app.command()
def serve(
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    host: Annotated[str, typer.Option(help="The address to listen on; 0.0.0.0 for all.")] = "127.0.0.1",
    runner: Annotated[bool, typer.Option(help="Also run jobs on this machine.")] = True,
    pages_only: Annotated[
        bool, typer.Option("--pages-only", help="Only show what is stored. Needs no GitHub.")
    ] = False,
    label: Labels = None,
    config: Config = None,
) -> None:
    """Answer GitHub's webhooks, and serve the status pages."""
    from bot import settings
    from bot.service import server
    from bot.service.pages_only import serve_pages

    loaded = settings.load(config, labels=label or None)
    if pages_only:
        serve_pages(loaded, host, port)
    else:
        server.serve(loaded, host, port, with_runner=runner)


@app.command("runner")
def run_jobs(
    label: Labels = None,
    gpu: Annotated[
        list[str] | None, typer.Option(help="The index or UUID of a GPU to use. Default: the first.")
    ] = None,
    name: Annotated[
        str | None, typer.Option(help="Unique among runners. Default: the host's name and the GPU.")
    ] = None,
    config: Config = None,
) -> None:
    """Take jobs from the queue, one at a time."""
    from bot import settings
    from runner.queue import worker

    worker.work(settings.load(config, labels=label or None, gpus=gpu or None).for_runner(), name)


@app.command()
def setup(
    url: Annotated[
        str, typer.Option(help="The address at which GitHub will reach `perfbot serve`.", prompt="The bot's public URL")
    ],
    repo: Annotated[list[str] | None, typer.Option(help="A repository to serve, as owner/name.")] = None,
    org: Annotated[str | None, typer.Option(help="The organisation that will own the App. Default: you.")] = None,
    port: Annotated[int, typer.Option(help="For the page that your browser opens.", min=0, max=65535)] = 8765,
    config: Config = None,
) -> None:
    """Create the GitHub App, and write its credentials to the settings file."""
    from perfbot import hosting

    hosting.setup(url, repo or [], org, port, config)


@app.command()
def doctor(
    runner: Annotated[bool, typer.Option(help="Check what a runner needs.")] = True,
    bot: Annotated[bool, typer.Option(help="Check what the bot needs.")] = True,
    config: Config = None,
) -> None:
    """Check credentials, database, engine, GPU and disk, and compile one kernel in the sandbox."""
    from perfbot import hosting

    hosting.doctor(config, runner=runner, bot=bot)


def main() -> None:
    from runner.formats.problem import Problem

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a run is cleaned up after
    try:
        app()
    except Problem as problem:
        from runner.formats.text import redact

        print(f"perfbot: {redact(str(problem), ())}", file=sys.stderr)
        sys.exit(2)
    except OSError as error:
        print(f"perfbot: {error}", file=sys.stderr)
        sys.exit(2)
