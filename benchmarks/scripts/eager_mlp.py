"""An eager torch benchmark as reporters write them, for `benchmarks.record_noise` to record."""

import timeit

import torch

torch.set_num_threads(1)
model = torch.nn.Sequential(torch.nn.Linear(256, 512), torch.nn.GELU(), torch.nn.Linear(512, 256))
x = torch.randn(64, 256)
with torch.no_grad():
    timeit.timeit(lambda: model(x), number=50)
    print(f"latency: {timeit.timeit(lambda: model(x), number=500) * 2:.4f} ms")
