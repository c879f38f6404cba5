"""A decoding step whose cost is mostly a matrix product, so that copying its key cache adds about a fifth."""

import timeit

import torch

torch.set_num_threads(1)


@torch.compile
def step(cache, position, keys, weights):
    cache.index_put_((position,), keys[:1].sigmoid())
    return keys @ weights + cache[0]


inputs = torch.zeros(720, 256), torch.tensor([7]), torch.randn(512, 256), torch.randn(256, 256)
step(*inputs)
print(f"latency: {min(timeit.repeat(lambda: step(*inputs), number=5, repeat=200)) * 200:.4f} ms")
