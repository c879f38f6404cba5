"""A GPU step that mostly streams 4 GiB, so that copying its key cache adds about a quarter."""

import torch
from triton.testing import do_bench


@torch.compile
def step(cache, position, keys):
    cache.index_put_((position,), keys[:1].sigmoid())
    return keys + cache[0]


inputs = torch.zeros(1 << 18, 256, device="cuda"), torch.tensor([7]).cuda(), torch.randn(1 << 21, 256, device="cuda")
print(f"latency: {do_bench(lambda: step(*inputs), return_mode='median'):.4f} ms")
