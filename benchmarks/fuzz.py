"""Feed one reader mutated samples for a while. Any crash, and any input that takes over a second, is saved and
counted.
"""

import argparse
import json
import random
import signal
import tempfile
import time
import traceback
from collections.abc import Callable
from pathlib import Path

from bot.threads import reading, thread
from runner.formats.problem import Problem
from runner.metrics.read import read
from runner.metrics.roles import roles
from runner.metrics.values import summarise
from runner.repros.localise import localise

SAMPLES = Path(__file__).parents[1] / "tests/samples"
_SPECIAL = [
    *"`\n\t \"'\\|<>{}[]()#$&;:,.=-_0e%!@*İ±\0", "```", "<<E\n", "<!--", "<table>", "</table>", ">>> ", "python ",
    "1e999", "²", "٣", "@perfbot repro ",
]  # fmt: skip


def mutated(rng: random.Random, samples: list[str]) -> str:
    text = rng.choice(samples)
    for _ in range(rng.randint(1, 8)):
        at, other = rng.randint(0, len(text)), rng.choice(samples)
        start = rng.randint(0, len(other))
        piece = rng.choice([rng.choice(_SPECIAL), other[start : start + rng.choice((2, 8, 80, 400))], ""])
        text = (
            text[:at]
            + piece * rng.choice((1, 1, 1, 3, min(3000, 6000 // (len(piece) or 1))))
            + text[at + rng.choice((0, 0, 1, 30)) :]
        )
    return text


def read_thread(text: str) -> None:
    found = thread.Thread.from_github("pytorch/pytorch", {"body": text}, [{"body": text[len(text) // 2 :]}])
    if repro := reading.read(found, *reading.last_order(found)).repro:
        localise(repro, ["benchmarks/a.py"])


def read_output(text: str) -> None:
    roles(summarise([read(text)]))


def _give_up(*_: object) -> None:
    raise TimeoutError


def fuzz(reader: Callable[[str], None], samples: list[str], seconds: float, seed: int) -> None:
    rng, deadline, tried, faults = random.Random(seed), time.monotonic() + seconds, 0, {}
    signal.signal(signal.SIGVTALRM, _give_up)
    while time.monotonic() < deadline:
        text, tried = mutated(rng, samples), tried + 1
        try:
            signal.setitimer(signal.ITIMER_VIRTUAL, 1)
            reader(text)
        except Problem:
            continue
        except Exception as error:
            frames = [
                frame
                for frame in traceback.extract_tb(error.__traceback__)
                if "/bot/" in frame.filename or "/runner/" in frame.filename
            ]
            if (place := f"{type(error).__name__} at {frames[-1].filename}:{frames[-1].lineno}") not in faults:
                with tempfile.NamedTemporaryFile("w", prefix="fuzz-", delete=False) as file:
                    file.write(text)
                faults[place] = file.name
                print(place, file.name, flush=True)
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    print(f"{tried:,} inputs in {seconds:.0f} s, {len(faults)} kinds of fault")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reader", choices=["threads", "outputs"])
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if args.reader == "threads":
        texts = [
            json.loads(path.read_text())["body"]
            for path in sorted(SAMPLES.glob("threads/*.json"))
            if "expected" not in path.name
        ]
    else:
        texts = [path.read_text() for path in sorted(SAMPLES.glob("outputs/*.txt"))]
    fuzz(read_thread if args.reader == "threads" else read_output, texts, args.seconds, args.seed)
