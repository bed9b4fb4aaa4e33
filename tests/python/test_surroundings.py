"""A change to what a step's code reads takes effect at the next step, wherever the program keeps it."""

import contextlib
import copy
import functools
import gc
import types

import numpy as np
import pytest
import torch
import yoke
from matching import flat, step_in_pytorch
from models import gpt2, next_words
from torch import nn

SCALE = 1.0


class Dotted(dict):
    __getattr__ = dict.__getitem__


OPTIONS = types.SimpleNamespace(scale=1.0, unread=0, nested=Dotted(scale=1.0))


def scaled(y):
    return y * SCALE


class Model(nn.Module):
    shared = 1.0

    def __init__(self):
        super().__init__()
        self.linear, self.scales, self.config = nn.Linear(4, 4), [1.0], types.SimpleNamespace(scale=1.0)
        self.act, self.temperature, self.table = torch.tanh, np.float32(1), {"scale": 1.0}

    def finish(self, y):
        y = self.act(y) * float(self.temperature) * self.table["scale"]
        return scaled(y) * self.config.scale * self.shared

    def forward(self, x):
        return self.finish(self.linear(x)) * self.scales[0]


class Weighted:
    def __init__(self):
        self.weight = 1.0

    def __call__(self, y, target):
        return self.weight * (y - target).square().mean()


def plain_loss(y, target, options=None):
    return (y - target).square().mean() * OPTIONS.scale * OPTIONS.nested.scale


def with_closure(make):
    weight = None

    def change(_, value):
        nonlocal weight
        weight = make(value)

    change(None, 1.0)
    return lambda y, target: (weight * (y - target).square()).mean(), change


def with_object(wrap):
    loss = Weighted()
    return wrap(loss), lambda _, value: setattr(loss, "weight", value)


def with_other_module():
    criterion = nn.SmoothL1Loss()
    return lambda y, target: criterion(y, target), lambda _, value: setattr(criterion, "beta", value)


def with_counter():
    steps = 0

    def loss(y, target):
        nonlocal steps
        steps += 1
        return steps * plain_loss(y, target)

    return loss, lambda *_: None


def replacing(name, make):
    return lambda: (plain_loss, lambda model, value: setattr(model, name, make(value)))


CASES = {
    "function": replacing("act", {1: torch.tanh, 2: nn.functional.gelu, 0.5: torch.sin}.get),
    "NumPy's number": replacing("temperature", np.float32),
    "new dict": replacing("table", lambda value: {"scale": value}),
    "entry": lambda: (plain_loss, lambda model, value: model.table.update(scale=value)),
    "global": lambda: (plain_loss, lambda _, value: globals().update(SCALE=value)),
    "member of a global": lambda: (plain_loss, lambda _, value: setattr(OPTIONS, "scale", value)),
    "key": lambda: (functools.partial(plain_loss, options=1), lambda _, value: OPTIONS.nested.update(scale=value)),
    "config": lambda: (plain_loss, lambda model, value: setattr(model.config, "scale", value)),
    "list": lambda: (plain_loss, lambda model, value: model.scales.__setitem__(0, value)),
    "class": lambda: (plain_loss, lambda _, value: setattr(Model, "shared", value)),
    "other module": with_other_module,
    "closure": lambda: with_closure(float),
    "tensor in a closure": lambda: with_closure(lambda value: torch.full((4,), value)),
    "object": lambda: with_object(lambda loss: loss),
    "method": lambda: with_object(lambda loss: loss.__call__),
    "counter": with_counter,
}


def train(model, case, values, in_yoke):
    loss, change = case()
    model, x = copy.deepcopy(model), torch.linspace(-1, 1, 12).reshape(3, 4)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    with yoke.Trainer(model, optimizer, loss=loss) if in_yoke else contextlib.nullcontext() as trainer:
        for value in values:
            change(model, value)
            trainer.step(x, -x) if in_yoke else step_in_pytorch(model, optimizer, loss, x, -x)
    change(model, 1.0)
    return flat(model.parameters())


@pytest.mark.filterwarnings("ignore:every step is planned anew")
@pytest.mark.parametrize("name", CASES)
def test_a_change_takes_effect(name):
    model = Model()
    ours, theirs = (train(model, CASES[name], [1.0, 2.0, 2.0, 0.5], in_yoke) for in_yoke in (True, False))
    torch.testing.assert_close(ours, theirs, rtol=1e-5, atol=1e-5)


def test_warns_if_every_step_is_planned_anew():
    with pytest.warns(UserWarning, match="reads SCALE, which keeps changing") as seen:
        train(Model(), CASES["global"], [1 / n for n in range(1, 7)], True)
    assert seen[0].filename == __file__


def test_what_no_step_reads_or_a_step_only_fills_in_costs_no_plan(exports):
    options = types.SimpleNamespace(kind=None)

    def loss(y, target):
        options.kind = options.kind or "regression"
        return plain_loss(y, target)

    model = Model()
    model.linear = nn.GRU(4, 4)  # which lists its weights anew when it is exported
    model.linear.register_forward_hook(lambda _, x, y: y[0])
    train(model, lambda: (loss, lambda _, value: setattr(OPTIONS, "unread", value)), [1, 2, 3], True)
    assert len(exports) == 1


class Noting(Model):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(4, 4)

    def forward(self, x):
        self.note = types.SimpleNamespace()
        return super().forward(self.gru(x)[0]).sum()


def test_a_sync_costs_no_plan_though_the_export_assigns_an_object(exports):
    model = Noting()
    with yoke.Trainer(model, torch.optim.SGD(model.parameters())) as trainer:
        for _ in range(3):
            trainer.step(torch.ones(3, 4))
            model.gru(torch.ones(3, 4))
    assert len(exports) == 1


def test_evaluating_or_returning_to_a_mode_costs_no_plan(exports):
    model, batch = gpt2(), next_words()
    model.table = {"acts": [torch.sin], "sizes": {1, 2}}
    with yoke.Trainer(model, torch.optim.SGD(model.parameters())) as trainer:
        for trains in (True, False) * 3:
            model.train(trains)
            trainer.step(**batch)
            model(**batch)
    assert len(exports) == 2


def test_a_new_submodule_is_not_taken_for_a_freed_one():
    model, x = nn.Sequential(nn.Linear(4, 4), nn.Identity()), torch.randn(3, 4)
    with yoke.Trainer(model, torch.optim.SGD(model.parameters()), plain_loss) as trainer:
        for kind in (nn.Tanh, nn.Sigmoid, nn.Softsign, nn.Tanhshrink, nn.LogSigmoid, nn.Identity):
            del model[1]
            trainer.step(x, x)
            gc.collect()
            model.append(kind())
            expected = plain_loss(model(x), x).item()
            assert float(trainer.step(x, x)) == pytest.approx(expected, rel=1e-5)
