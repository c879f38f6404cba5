"""One eager model on the GPU, at a batch that fills the device and at one that leaves it waiting for the host."""

import statistics
import time

import torch


def seconds_per_call(x):
    torch.cuda.synchronize()
    started = time.perf_counter()
    for _ in range(30):
        model(x)
    torch.cuda.synchronize()
    return (time.perf_counter() - started) / 30


layers = [torch.nn.Linear(2048, 2048, device="cuda", dtype=torch.bfloat16) for _ in range(4)]
model = torch.nn.Sequential(*(part for layer in layers for part in (layer, torch.nn.GELU())))
with torch.no_grad():
    for name, batch in (("device", 8192), ("host", 1)):
        x = torch.randn(batch, 2048, device="cuda", dtype=torch.bfloat16)
        print(f"{name}: {statistics.median(seconds_per_call(x) for _ in range(7)) * 1e6:.2f} us")
