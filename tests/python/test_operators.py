"""Each rule of the importer against PyTorch in f64: the loss, and the gradients of two steps."""

from pathlib import Path

import pytest
import torch
import yoke
from matching import Case, assert_matches_in_f64
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint


class Probe(nn.Module):
    """Evaluates a line of the form "[module -> ][statements; ]expression".

    It sees the module as m, an image x [B, 4, 6, 8] that a weight has scaled, a weight w [8, 8], and whole numbers
    i [B, 5] below 4.
    """

    def __init__(self, source):
        super().__init__()
        self.source, self.scale, self.w = source, nn.Parameter(1 + torch.rand(4, 6, 8)), nn.Parameter(torch.randn(8, 8))
        layer, _, self.source = source.rpartition(" -> ")
        self.m = eval(layer) if layer else None

    def evaluate(self, x, i):
        *statements, expression = self.source.split("; ")
        names = {
            "torch": torch,
            "F": F,
            "frozen": frozen,
            "checkpoint": checkpoint,
            "x": x * self.scale,
            "i": i,
            "w": self.w,
            "m": self.m,
            "B": x.shape[0],
        }
        exec("\n".join(statements), names)
        return eval(expression, names)

    def forward(self, x, i):
        y = self.evaluate(x, i)
        return (y * (1 + torch.arange(y[0].numel() if y.dim() else 1).reshape(y.shape[1:]).sin()) + y * y / 8).mean()


def frozen(function, *arguments):
    with torch.no_grad():
        return function(*arguments)


def sources(name):
    return (Path(__file__).parent / "operators" / f"{name}.txt").read_text().splitlines()


def check(source):
    batches = [(torch.randn(3, 4, 6, 8), torch.randint(4, (3, 5))) for _ in range(2)]
    return assert_matches_in_f64(Case(Probe(source), batches, lr=1e-3), 1e-7).stats["plan"]["shards"]


@pytest.mark.parametrize("source", sources("followed"))
def test_matches_in_shards(source, monkeypatch):
    monkeypatch.setenv("YOKE_SHARDS", "2")
    if source.startswith("nn.LSTM") and "(h, _)" not in source and torch.__version__ < "2.13":
        pytest.skip("this PyTorch unrolls an LSTM into a last state of the wrong shape")
    assert check(source) == [2, 1]


@pytest.mark.parametrize("source", sources("mixing"))
def test_matches_as_one_shard_if_it_mixes_samples(source, monkeypatch):
    monkeypatch.setenv("YOKE_SHARDS", "2")
    assert check(source) == [3]


@pytest.mark.parametrize("grain", ["layer", "step"])
@pytest.mark.parametrize(
    "source",
    [
        "a // 10",
        "a % (2**31 - 1)",
        "a // b",
        "a % b",
        "a.fmod(b)",
        "torch.div(a, b, rounding_mode='trunc')",
        "torch.div(a, -7, rounding_mode='floor')",
        "1700000013 % b + 1700000013 // b",
        "(b.abs() * 2654435761) % (2**31 - 1)",
        "a.round() + a.ceil()",
    ],
)
def test_whole_numbers_are_exact_in_f32(source, grain, monkeypatch):
    monkeypatch.setenv("YOKE_GRAIN", grain)
    a = torch.tensor([1700000013, 2**53 - 1, 2**53 - 2, 16777217, 30, 0]) // (2 if "round()" in source else 1)
    a, b = torch.cartesian_prod(torch.cat([a, -a]), torch.tensor([1, -1, 3, 10, -10, 50257])).T
    function = eval(f"lambda a, b: {source}")

    class Errors(nn.Linear):
        def forward(self, a, b, expected):
            return ((function(a, b) - expected).abs() * self.weight[0]).sum()

    model = Errors(1, 1)
    with yoke.Trainer(model, torch.optim.SGD(model.parameters())) as trainer:
        assert float(trainer.step(a, b, function(a, b))) == 0


def test_a_count_over_the_batch_divides_as_a_whole(monkeypatch):
    monkeypatch.setenv("YOKE_SHARDS", "2")

    def loss(y, i):
        return y.square().mean() + i.sum() % 4 + torch.div(i.sum(), 4, rounding_mode="trunc")

    assert_matches_in_f64(Case(nn.Linear(2, 2), [(torch.randn(3, 2), torch.tensor([1, 2, 4]))], loss))
