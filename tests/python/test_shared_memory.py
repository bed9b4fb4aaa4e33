"""Tensors that share memory either train as in PyTorch or are refused."""

import pytest
import torch
import yoke
from matching import flat, step_in_pytorch
from torch import nn
from torch.nn import functional as F


class Pair(nn.Module):
    def __init__(self, statements=""):
        super().__init__()
        torch.manual_seed(0)
        self.a, self.b, self.shift = nn.Linear(4, 4), nn.Linear(4, 4), 0
        self.register_buffer("count", torch.zeros(4))
        self.run(statements)

    def run(self, statements):
        exec(statements, {"nn": nn, "torch": torch, "self": self, "a": self.a, "b": self.b})

    def forward(self, x):
        y = self.b(self.a(x).tanh()) + self.shift
        self.count += 1
        return y


X = torch.linspace(-1, 1, 12).reshape(3, 4)


def check(statements):
    ours, theirs = Pair(statements), Pair(statements)
    with yoke.Trainer(ours, torch.optim.SGD(ours.parameters(), 0.1), F.mse_loss) as trainer:
        for _ in range(3):
            trainer.step(X, -X)
            step_in_pytorch(theirs, torch.optim.SGD(theirs.parameters(), 0.1), F.mse_loss, X, -X)
    torch.testing.assert_close(flat(ours.parameters()), flat(theirs.parameters()), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    "statements",
    [
        "b.weight = a.weight",
        "self.shift = b.bias.detach()",
        "del self.shift; self.register_buffer('shift', b.bias.detach(), persistent=False)",
        "twin = b.bias.detach(); b.register_forward_hook(lambda module, x, y: y + twin)",
        "live = b.bias; twins = [live.detach()]; b.register_forward_hook(lambda module, x, y: y * live + twins[0])",
        "self.unread = a.weight.data[1]; nn.utils.spectral_norm(b)",
        "a.weight.data, b.weight.data = torch.randn(8, 4).chunk(2)",
        "a.weight.data, b.weight.data = torch.randn(4, 8).chunk(2, 1)",
        "a.weight.data, b.weight.data = torch.randn(4, 4, 2).unbind(2)",
        "b.weight.data = a.weight.data.t(); a.weight.requires_grad = b.weight.requires_grad = False",
    ],
)
def test_tied_detached_disjoint_or_unchanging_tensors_train(statements):
    check(statements)


@pytest.mark.parametrize(
    "statements, names",
    [
        ("b.weight.data = a.weight.data", "a.weight and b.weight"),
        ("b.weight = nn.Parameter(a.weight)", "a.weight and b.weight"),
        ("b.weight = nn.Parameter(a.weight.t())", "a.weight and b.weight"),
        ("b.weight = nn.Parameter(a.weight, requires_grad=False)", "a.weight and b.weight"),
        ("b.bias.data = a.weight.data[:, 3]", "a.weight and b.bias"),
        ("self.shift = a.weight.data[1]", "a.weight and shift"),
        ("del self.shift; self.register_buffer('shift', self.count[1:2])", "count and shift"),
    ],
)
def test_overlapping_ones_are_refused_by_name(statements, names):
    with pytest.raises(yoke.UnsupportedError, match=rf"{names} share memory.*b\.weight = a\.weight"):
        check(statements)


def test_so_are_those_that_come_to_overlap_between_steps():
    model = Pair("b.requires_grad_(False)")
    with yoke.Trainer(model, torch.optim.SGD(model.parameters()), F.mse_loss) as trainer:
        trainer.step(X, -X)
        model.run("b.weight.data = a.weight.data")
        with pytest.raises(yoke.UnsupportedError, match="share memory"):
            trainer.step(X, -X)
