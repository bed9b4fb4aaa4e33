"""Training a module with PyTorch and with Yoke, and comparing the two."""

import copy
from dataclasses import dataclass

import torch
import yoke


@dataclass
class Case:
    """`batches` holds a tuple of arguments, or a dict of keyword arguments, for each step."""

    model: torch.nn.Module
    batches: list
    loss: object = None
    lr: float = 0.01


def converted(batch, dtype, device="cpu"):
    def convert(x):
        return x.to(device, dtype if x.is_floating_point() else x.dtype) if torch.is_tensor(x) else x

    if isinstance(batch, dict):
        return (), {key: convert(x) for key, x in batch.items()}
    return tuple(map(convert, batch)), {}


def loss_in_pytorch(model, loss, args, kwargs):
    result = loss(model(*args[:-1]), args[-1]) if loss else model(*args, **kwargs)
    return getattr(result, "loss", result)


def step_in_pytorch(model, optimizer, loss, *args, clip_norm=None, **kwargs):
    optimizer.zero_grad()
    value = loss_in_pytorch(model, loss, args, kwargs)
    value.backward()
    if clip_norm:
        torch.nn.utils.clip_grad_norm_(model.parameters(), clip_norm)
    optimizer.step()
    return value.item()


def flat(tensors):
    return torch.cat([torch.zeros(0, dtype=torch.float64), *(x.detach().cpu().double().flatten() for x in tensors)])


@dataclass
class Run:
    change: torch.Tensor  # of all the weights
    buffers: torch.Tensor
    losses: list
    stats: dict = None


def train(case, dtype, in_yoke, device="cpu"):
    model = copy.deepcopy(case.model).to(device, dtype)
    before = flat(model.parameters())
    optimizer = torch.optim.SGD(model.parameters(), lr=case.lr)
    batches, stats = [converted(batch, dtype, device) for batch in case.batches], None
    if in_yoke:
        with yoke.Trainer(model, optimizer, loss=case.loss) as trainer:
            losses = [trainer.step(*args, **kwargs) for args, kwargs in batches]
        stats = trainer.stats()
    else:
        losses = [step_in_pytorch(model, optimizer, case.loss, *args, **kwargs) for args, kwargs in batches]
    return Run(flat(model.parameters()) - before, flat(model.buffers()), list(map(float, losses)), stats)


def distance(run, exact):
    assert exact.change.norm() > 0
    return float((run.change - exact.change).norm() / exact.change.norm())


def assert_matches_in_f64(case, tolerance=1e-5, exact=None, device="cpu"):
    exact, ours = exact or train(case, torch.float64, False), train(case, torch.float64, True, device)
    assert distance(ours, exact) <= tolerance
    torch.testing.assert_close(ours.losses, exact.losses, rtol=tolerance, atol=tolerance)
    torch.testing.assert_close(ours.buffers, exact.buffers, rtol=tolerance, atol=tolerance)
    return ours


def assert_matches(case, device="cpu"):
    """In f64 to 1e-5 of the change, and in f32 within three times PyTorch's own error. Returns Yoke's stats."""
    exact = train(case, torch.float64, False)
    wide = assert_matches_in_f64(case, exact=exact, device=device)
    ours, theirs = (
        distance(train(case, torch.float32, in_yoke, device if in_yoke else "cpu"), exact) for in_yoke in (True, False)
    )
    print(f"f64 {distance(wide, exact):.1e}, f32 {ours:.1e} against PyTorch's {theirs:.1e}, {wide.stats}")
    assert ours <= 3 * theirs
    return wide.stats
