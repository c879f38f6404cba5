"""The arguments and options that several commands share."""

import enum
from pathlib import Path
from typing import Annotated

import typer


class SandboxName(enum.StrEnum):
    docker = "docker"
    local = "local"


class Better(enum.Enum):
    lower = "lower"
    higher = "higher"


def _positive(value: float | None) -> float | None:
    if value is not None and not 0 < value < float("inf"):
        raise typer.BadParameter("give a number of seconds above 0")
    return value


def _outcomes(values: list[str] | None) -> list[str]:
    words = [word for value in values or () for word in value.lower().replace(",", " ").split()]
    if unknown := {*words} - {"slower", "inconclusive", "differ", "broken"}:
        raise typer.BadParameter(f"{min(unknown)!r} is none of slower, inconclusive, differ and broken")
    return words


Sizes = Annotated[
    tuple[str, str] | None,
    typer.Option(
        "-L", "--parameter-list", metavar="NAME A,B,…", help="Run once for each value, which replaces {NAME}."
    ),
]
FailOn = Annotated[
    list[str] | None,
    typer.Option(metavar="slower,inconclusive,differ,broken", help="Exit with 3 on any of these.", callback=_outcomes),
]
Thread = Annotated[str, typer.Argument(help="An issue or PR: a URL, owner/name#N, or a JSON, Markdown or text file.")]
Command = Annotated[list[str], typer.Argument(help="After `--`. It runs in each side's copy of the current folder.")]
Repo = Annotated[str | None, typer.Option(help="A path or a git URL. It is never modified.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
Html = Annotated[Path | None, typer.Option(help="Also write the full report to this file.", dir_okay=False)]
Where = Annotated[SandboxName | None, typer.Option(help="Where the command runs.")]
Image = Annotated[str | None, typer.Option(help="The measured environment, for the docker sandbox.")]
Python = Annotated[str | None, typer.Option(help="The measured environment, for the local sandbox.")]
Timeout = Annotated[float | None, typer.Option(help="Seconds that one run may take.", callback=_positive)]
Budget = Annotated[float | None, typer.Option(help="Seconds that the whole job may take.", callback=_positive)]
Metric = Annotated[
    str | None, typer.Option(help="The metric that decides: a printed one, or 'compile time' and the like.")
]
Direction = Annotated[Better | None, typer.Option(help="Which direction of that metric is better.")]
Config = Annotated[Path | None, typer.Option(help="The settings file. Default: perfbot.toml, if it is here.")]
Labels = Annotated[list[str] | None, typer.Option("--label", help="Also take the jobs that ask for gpu=LABEL.")]
