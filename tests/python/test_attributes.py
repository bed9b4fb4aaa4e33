"""A forward pass that assigns to its module either trains as in PyTorch or is refused."""

import pytest
import torch
import yoke
from matching import Case, assert_matches_in_f64
from torch import nn


class Assigning(nn.Module):
    """Runs statements on its attributes and on y [3, 4]."""

    def __init__(self, statements):
        super().__init__()
        self.statements, self.linear = statements, nn.Linear(4, 4)
        self.register_buffer("now", torch.ones(4))
        self.register_buffer("before", torch.ones(4))
        self.register_buffer("unsaved", torch.ones(4), persistent=False)
        self.tensor, self.nothing, self.count, self.counts, self.notes = torch.ones(4), None, 0, {"steps": 0}, []

    def forward(self, x):
        names = {"self": self, "torch": torch, "y": self.linear(x)}
        exec(self.statements, names)
        return names["y"].square().mean()


class Twice(nn.ModuleDict):
    def forward(self, x):
        return self.first(x) + self.second(-x)


def check(statements):
    assert_matches_in_f64(Case(Assigning(statements), [(torch.randn(3, 4),) for _ in range(3)]), 1e-7)


@pytest.mark.parametrize(
    "statements",
    [
        "y = y * self.now; self.now = 0.9 * self.now + y.detach().mean(0)",
        "self.now = self.now + 1; y = y * self.now",
        "self.now.data = self.now + y.mean(0); y = y * self.now",
        "y = y * self.before; self.before, self.now = self.now, self.now + 1",
        "self.last = y.detach(); self.notes.append(y.detach()); self.count = len(y)",
        "if self.nothing is None: self.nothing, self.count = torch.arange(4).type_as(y), 4\ny = y * self.nothing",
        "if not hasattr(self, 'cache'): self.cache = y.new_ones(4).cumsum(0)\ny = y * self.cache",
    ],
)
def test_a_buffer_follows_and_a_cache_or_a_note_does_no_harm(statements):
    check(statements)


@pytest.mark.parametrize(
    "statements, name",
    [
        ("self.count += 1; y = y * (self.count > 100)", "count"),
        ("self.counts['steps'] += 1", "counts"),
        ("y = y * (1 + self.count); self.count = 1", "count"),
        ("y = y + self.tensor; self.tensor = y.detach()[0]", "tensor"),
        ("y = y * self.unsaved; self.unsaved = 2 * self.unsaved", "unsaved"),
        ("y = y + self.nothing[0] if self.nothing else y; self.nothing = (y.detach(),)", "nothing"),
        ("self.notes.append(y.detach()); y = y + self.notes[0]", "notes"),
        ("if self.nothing is None: self.nothing = y.detach().mean(0)\ny = y - self.nothing", "nothing"),
        ("y = y * self.now.sum(); self.now = torch.cat([self.now, self.now])", "now"),
    ],
)
def test_other_state_is_refused_by_name(statements, name):
    with pytest.raises(yoke.UnsupportedError, match=f"\n  {name}, which one step leaves for the next"):
        check(statements)


@pytest.mark.parametrize(
    "statements, words",
    [
        ("self.linear.bias.data = self.linear.bias * 2", "writing to linear.bias"),
        ("self.now.data = torch.ones(5)", "new data of another shape"),
    ],
)
def test_so_is_new_data_that_no_buffer_can_take(statements, words):
    with pytest.raises(yoke.UnsupportedError, match=words):
        check(statements)


def test_the_module_keeps_no_traced_value():
    model = Assigning("self.last = y; self.notes.append(y); self.count = len(y)")
    with yoke.Trainer(model, torch.optim.SGD(model.parameters())) as trainer:
        trainer.step(torch.randn(3, 4))
    assert (hasattr(model, "last"), model.notes, model.count) == (False, [], 0)


@pytest.mark.filterwarnings("ignore:.*weight_norm")
def test_a_module_that_is_used_twice_or_computes_its_weight_in_a_hook():
    inner = Assigning("self.now = self.now + 1; y = y * self.now")
    nn.utils.weight_norm(inner.linear)
    with torch.no_grad():
        inner.linear(torch.zeros(4))  # or it could not be copied
    model = Twice({"first": inner, "second": inner})
    assert_matches_in_f64(Case(model, [(torch.randn(3, 4),) for _ in range(3)]), 1e-7)
