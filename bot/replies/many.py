"""The sentences for a report of many comparisons: a suite's benchmarks, or the values of a size."""

from collections import Counter
from collections.abc import Collection, Iterator

from runner.formats.report import Report
from templates import say

_MOST_NAMED = 5


def counts_of(report: Report) -> dict[str, int]:
    assert report.suite
    counts = Counter(m.verdict for m in report.metrics if m.role == "decides" and not m.is_much_more_memory)
    moved = {"slower": counts["slower"], "faster": counts["faster"]}
    return {**moved, "unmoved": report.suite.total - sum(moved.values())}


def other_reasons(report: Report) -> Iterator[str]:
    """The first benchmark's reason stands with the account."""
    for reason in report.suite.reasons if report.suite else ():
        if not (report.cause and reason.names[0] == report.metrics[0].name):
            yield say("why_these", names=reason.names, summary=reason.summary)


def other_benchmarks(report: Report) -> Iterator[tuple[str, str]]:
    """Those that only one side ran, with a label for each kind."""
    if not (suite := report.suite):
        return
    still_broken = {name: error for name, error in suite.broken_after.items() if name in suite.broken_before}
    mended = {name: error for name, error in suite.broken_before.items() if name not in suite.broken_after}
    lists: dict[str, Collection[str]] = {
        "broken": suite.newly_broken,
        "still_broken": still_broken,
        "broken_before": mended,
        "new": suite.new,
        "gone": suite.gone,
        "unjudged": suite.unjudged,
    }
    for kind, found in lists.items():
        if names := list(found):
            error = found[names[0]] if isinstance(found, dict) else None
            yield (
                say(f"label_{kind}"),
                say("benchmarks", names=names[:_MOST_NAMED], more=len(names[_MOST_NAMED:]), error=error),
            )


def about_sizes(report: Report) -> Iterator[str]:
    """Where the gap opens, in the order in which the values were given."""
    if report.sizes and report.verdict in ("slower", "faster"):
        moved = [size.verdict == report.verdict for size in report.sizes]
        first, values = moved.index(True), [size.value for size in report.sizes]
        facts = {
            "first": values[first],
            "last_alike": values[first - 1] if first and not report.sizes[first - 1].failure else None,
            "crosses": first and report.sizes[first - 1].verdict in ("slower", "faster"),
            "stays": all(moved[first:]) and not any(size.failure for size in report.sizes),
        }
        yield say("gap_opens", report=report, values=[v for v, has in zip(values, moved, strict=True) if has], **facts)
    yield from (say("size_failed", name=report.sweep, size=size) for size in report.sizes if size.failure)
