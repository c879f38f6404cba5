"""Run one shell command within a time and an output limit, then end everything that it started.

A script, not a module: it starts once per run, so it imports only what loads in a millisecond or two.
"""

from __future__ import annotations

import os
import select
import sys
import time

_PR_SET_CHILD_SUBREAPER = 36
_SIGKILL = 9


def _adopt_orphans() -> None:
    """Descendants that detach themselves then become our children, where they can be found."""
    if sys.platform == "linux" and os.getpid() != 1:
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _children() -> list[int]:
    found = []
    for name in os.listdir("/proc") if os.path.isdir("/proc") else ():
        try:
            with open(f"/proc/{int(name)}/stat", "rb") as stat:
                if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                    found.append(int(name))
        except (OSError, ValueError, IndexError):
            continue
    return found


def _end_descendants(shell: int | None) -> None:
    try:
        if shell:
            os.kill(shell, _SIGKILL)
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                for child in _children():
                    os.kill(child, _SIGKILL)
                time.sleep(0.001)
    except ChildProcessError:
        return


def _start(command: str, pipes: list[tuple[int, int]]) -> int:
    shell = "/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh"
    flags = ["-e", "-o", "pipefail"] if shell == "/bin/bash" else ["-e"]  # a crash in mid-script is a failure too
    actions = [
        (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
        *((os.POSIX_SPAWN_DUP2, write, number) for number, (_, write) in enumerate(pipes, 1)),
    ]
    sigpipe, sigxfsz = 13, 25  # Python ignores these, and a child would inherit that
    argv = [shell, *flags, "-c", command]
    return os.posix_spawn(shell, argv, os.environ, file_actions=actions, setsigdef=(sigpipe, sigxfsz))


def main(out: str, timeout_s: str, limit: str, cores: str, lifeline: str, path: str, command: str) -> None:
    _adopt_orphans()
    os.environ.setdefault("PB_PYTHON", sys.executable)
    os.environ["PATH"] = ":".join(filter(None, (path, os.environ.get("PATH"))))
    if cores and (allowed := set(map(int, cores.split(","))) & os.sched_getaffinity(0)):
        os.sched_setaffinity(0, allowed)
    pipes = [os.pipe(), os.pipe()]
    sinks = {
        read: os.open(f"{out}/{name}", os.O_WRONLY | os.O_CREAT, 0o644)
        for (read, _), name in zip(pipes, ("stdout", "stderr"))  # noqa: B905 - the measured Python may be 3.9
    }
    room = dict.fromkeys(sinks, int(limit))

    def copy(source: int) -> bool:
        data = os.read(source, 1 << 16)
        os.write(sinks[source], data[: max(room[source], 0)])
        room[source] -= len(data)
        return bool(data)

    started_ns = time.monotonic_ns()
    shell = _start(command, pipes)
    for _, write in pipes:
        os.close(write)
    ending, status, peak_rss, open_pipes = "", -1, 0, list(sinks)
    try:
        while not ending:
            # The pipes close when the shell ends, unless a stray child holds them: hence the polling.
            ready = select.select([*open_pipes, *[0] * bool(lifeline)], [], [], 0.05 if open_pipes else 0.0005)[0]
            open_pipes = [source for source in open_pipes if source not in ready or copy(source)]
            ended, code, usage = os.wait4(shell, os.WNOHANG)
            if ended:
                ending, status, peak_rss = "exited", os.waitstatus_to_exitcode(code), usage.ru_maxrss * 1024
            elif min(room.values()) < 0:
                ending = "flood"
            elif 0 in ready or time.monotonic_ns() - started_ns > float(timeout_s) * 1e9:
                ending = "timeout"
    except OSError:
        ending = "disk"
    wall_ns = time.monotonic_ns() - started_ns
    _end_descendants(None if ending == "exited" else shell)
    for source in open_pipes:
        while ending != "disk" and select.select([source], [], [], 0)[0] and copy(source):
            pass
    with open(f"{out}/exit", "w") as file:
        print("flood" if min(room.values()) < 0 else ending, status, wall_ns, peak_rss, file=file)


if __name__ == "__main__":
    main(*sys.argv[1:])
    os._exit(0)
