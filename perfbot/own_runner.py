"""The runner that `perfbot serve` starts as its child."""

from runner.queue.worker import as_child_of_serve

if __name__ == "__main__":
    as_child_of_serve()
