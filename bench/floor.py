"""The time below which no step can go: its products at the device's best rate, or its least traffic."""

import functools
import os

import torch
from torch import nn
from torch_peer import Case, timer


def flops(case: Case) -> float:
    """A layer costs its forward pass three times, and the first, which needs no input gradient, twice."""
    forward: list[float] = []

    def count(module: nn.Module, inputs: tuple[torch.Tensor], y: torch.Tensor) -> None:
        weights = sum(tensor.numel() for name, tensor in module.named_parameters(recurse=False) if "weight" in name)
        if isinstance(module, nn.Conv2d | nn.Linear):
            forward.append(2 * weights * y.numel() / len(module.weight))
        elif isinstance(module, nn.RNNBase):
            forward.append(2 * weights * inputs[0].shape[1])

    hooks = [module.register_forward_hook(count) for module in case.model.modules()]
    with torch.no_grad():
        case.model.eval()(case.x[:1].float())
    case.model.train()
    for hook in hooks:
        hook.remove()
    return (3 * sum(forward) - forward[0]) * len(case.x)


@functools.cache
def ceilings(device: str, dtype: str) -> tuple[float, float]:
    """Flops and bytes per microsecond, from a large matrix product and a large copy."""
    threads, size = (len(os.sched_getaffinity(0)), 2048) if device == "cpu" else (0, 8192)
    matrix = torch.rand(size, size, device=device, dtype=torch.bfloat16 if dtype == "bf16" else torch.float32)
    source, copy = (torch.rand(1 << 26, device=device) for _ in range(2))
    product, move = timer(lambda: matrix @ matrix, threads), timer(lambda: copy.copy_(source), threads)
    return 2 * size**3 / min(product(0.03) for _ in range(3)), 2 * source.nbytes / min(move(0.03) for _ in range(3))


def floor(case: Case, device: str, dtype: str) -> float:
    """The batch is read once. The parameters may stay in a cache."""
    rate, bandwidth = ceilings(device, dtype)
    return max(flops(case) / rate, int(case.x.nbytes) / bandwidth)
