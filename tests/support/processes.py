"""Start perfbot's command line as a real process. It is forked from one that has the slow imports behind it."""

import multiprocessing
import os
import signal
import sys

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        __name__,
        "perfbot.cli",
        "bot.service.server",
        "bot.service.event",
        "runner.queue.worker",
        "rich.console",
    ]
)


def _main(arguments, folder, environment, streams):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for number, path in enumerate(streams):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT if number else os.O_RDONLY), number)
    sys.argv, sys.stdin = ["perfbot", *arguments], open(0, closefd=False)  # noqa: SIM115
    from perfbot.cli import main

    main()


class Perfbot:
    """The part of `subprocess.Popen` that the tests use. Its three streams are files."""

    def __init__(self, arguments, stdout, stderr, stdin=os.devnull, cwd=None, env=None):
        facts = list(map(str, arguments)), cwd or os.getcwd(), {**os.environ, **(env or {})}, (stdin, stdout, stderr)
        self._process = _FORKS.Process(target=_main, args=facts)
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)
