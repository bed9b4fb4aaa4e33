"""What Yoke would do differently is refused before the first step."""

import random

import pytest
import torch
import yoke
from torch import nn


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class Reversal(torch.autograd.Function):
    @staticmethod
    def forward(_, x):
        return x.clone()

    @staticmethod
    def backward(_, dy):
        return -dy


def hooked(x):
    x.register_hook(torch.neg)
    return x


def step_with(*functions, prepare=lambda model: None, loss=lambda y, _: y.sum()):
    model = nn.Sequential(nn.Linear(4, 4), *map(Apply, functions))
    prepare(model)
    with yoke.Trainer(model, torch.optim.SGD(model.parameters()), loss=loss) as trainer:
        return float(trainer.step(torch.randn(3, 4), torch.zeros(3)))


def test_lists_every_operator_with_the_submodules_that_use_it():
    with pytest.raises(yoke.UnsupportedError) as refusal:
        step_with(
            torch.lgamma,
            lambda x: x.sort().values.tanh(),
            torch.lgamma,
            lambda x: torch.fft.fft(x).real.mul(2),
            lambda x: x[x > 0].exp(),
        )
    lines = [line.strip() for line in str(refusal.value).splitlines()]
    assert lines[1:4] == [
        "aten.lgamma, in 1 (Apply), 3 (Apply)",
        "aten.sort, in 2 (Apply)",
        "aten.fft_fft, in 4 (Apply)",
    ]
    assert lines[-1].startswith("aten.index with a mask") and lines[-1].endswith("in 5 (Apply)")


def test_does_not_mind_an_operator_that_the_loss_does_not_need():
    assert step_with(lambda x: (x.sort(), x * 0 + 1)[1]) == 12


@pytest.mark.parametrize(
    "function, words",
    [
        (
            lambda x: x if x.sum() > 0 else -x,
            r"control flow depends on data at .*test_refusals.py:\d+, `.*x.sum\(\) > 0",
        ),
        (lambda x: x * x.max().item(), "aten.item"),
        (lambda x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,)), "control flow"),
        (lambda x: Reversal.apply(x), "Reversal, which has a backward pass of its own"),
        (hooked, "a gradient hook"),
        (lambda x: x * random.random(), "random numbers from Python"),
    ],
)
def test_names_the_cause(function, words, capfd):
    with pytest.raises(yoke.UnsupportedError, match=words):
        step_with(function)


def test_refuses_hooks_on_gradients():
    with pytest.raises(yoke.UnsupportedError, match="gradient hook on 0.weight"):
        step_with(prepare=lambda model: model[0].weight.register_hook(torch.neg))
    with pytest.raises(yoke.UnsupportedError, match="backward hook on 1"):
        step_with(torch.tanh, prepare=lambda model: model[1].register_full_backward_hook(lambda *_: None))


def test_needs_a_loss_that_is_one_number():
    with pytest.raises(yoke.InputError, match="one number, but the step gives a tensor of 2 axes"):
        step_with(loss=lambda y, _: y)


def test_names_a_wrong_setting(monkeypatch):
    model = nn.Linear(1, 1)
    with pytest.raises(yoke.InputError, match="f16"):
        yoke.Trainer(model, torch.optim.SGD(model.parameters()), dtype="f16")
    monkeypatch.setenv("STARPU_SCHED", "dmdx")
    with pytest.raises(yoke.InputError, match="dmdx"):
        step_with()
