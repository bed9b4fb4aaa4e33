import copy

import pytest
import torch
import yoke
from matching import step_in_pytorch
from torch import nn, optim
from torch.nn import functional as F
from torch.optim import lr_scheduler


def network():
    model = nn.Sequential(nn.Conv2d(2, 3, 2), nn.Tanh(), nn.Flatten(), nn.Linear(12, 4))
    model[3].unused = nn.Parameter(torch.ones(2))
    return model.double()


def batch():
    return torch.randn(5, 2, 3, 3, dtype=torch.float64), torch.randint(4, (5,))


def in_groups(model):
    return [{"params": model[0].parameters(), "lr": 0.03, "weight_decay": 0}, {"params": model[3].parameters()}]


OPTIMIZERS = {
    "sgd": lambda m: optim.SGD(m.parameters(), 0.1, weight_decay=0.1, maximize=True),
    "momentum": lambda m: optim.SGD(in_groups(m), 0.1, momentum=0.8, dampening=0.3, weight_decay=0.1),
    "nesterov": lambda m: optim.SGD(m.parameters(), 0.1, momentum=0.9, nesterov=True),
    "adagrad": lambda m: optim.Adagrad(
        in_groups(m), 0.1, lr_decay=0.2, initial_accumulator_value=0.3, weight_decay=0.1
    ),
    "adam": lambda m: optim.Adam(
        in_groups(m), torch.tensor(0.06).double(), betas=(0.7, 0.9), eps=1e-4, weight_decay=0.1
    ),
    "adamw": lambda m: optim.AdamW(in_groups(m), 0.05, weight_decay=0.2, fused=True),
}


def assert_same(ours, theirs):
    torch.testing.assert_close(ours, theirs, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("clip_norm", [None, 0.2])
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_takes_turns_with_pytorch(name, clip_norm):
    models = [network()]
    models.append(copy.deepcopy(models[0]))
    ours, theirs = (OPTIMIZERS[name](model) for model in models)
    for in_yoke in (True, False, True):
        batches = [batch() for _ in range(3)]
        expected = [step_in_pytorch(models[1], theirs, F.cross_entropy, *b, clip_norm=clip_norm) for b in batches]
        if in_yoke:
            with yoke.Trainer(models[0], ours, loss=F.cross_entropy, clip_norm=clip_norm) as trainer:
                losses = [trainer.step(*b) for b in batches]
        else:
            losses = [step_in_pytorch(models[0], ours, F.cross_entropy, *b, clip_norm=clip_norm) for b in batches]
        assert_same(list(map(float, losses)), expected)
        assert_same(models[0].state_dict(), models[1].state_dict())
        assert_same(ours.state_dict()["state"], theirs.state_dict()["state"])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["momentum", "adamw"])
def test_follows_a_scheduler_that_cycles_the_momentum(name):
    models = [network()]
    models.append(copy.deepcopy(models[0]))
    ours, theirs = (OPTIMIZERS[name](model) for model in models)
    schedulers = [lr_scheduler.OneCycleLR(optimizer, [0.1, 0.3], total_steps=10) for optimizer in (ours, theirs)]
    with yoke.Trainer(models[0], ours, loss=F.cross_entropy) as trainer:
        for x, y in [batch() for _ in range(9)]:
            trainer.step(x, y)
            step_in_pytorch(models[1], theirs, F.cross_entropy, x, y)
            for scheduler in schedulers:
                scheduler.step()
    assert_same(models[0].state_dict(), models[1].state_dict())


@pytest.mark.parametrize(
    "make, words",
    [
        (optim.RMSprop, "RMSprop"),
        (lambda p: optim.Adam(p, amsgrad=True), "amsgrad"),
        (type("Own", (optim.SGD,), {}), "Own"),
    ],
)
def test_refuses_what_yoke_lacks(make, words):
    model = network()
    with pytest.raises(yoke.UnsupportedError, match=words):
        yoke.Trainer(model, make(model.parameters()))
