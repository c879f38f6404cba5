"""A small CPU benchmark, for `benchmarks.record_noise` to record."""

import timeit

print(f"latency: {min(timeit.repeat('sorted(range(2000), key=str)', number=50, repeat=5)) * 20:.4f} ms")
