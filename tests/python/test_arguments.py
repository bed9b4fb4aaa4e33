"""Whatever holds a step's tensors, each step trains on its own."""

import dataclasses
import threading
import types

import pytest
import torch
import transformers as hf
import yoke
from matching import Case, assert_matches_in_f64
from torch import nn
from torch.nn import functional as F


@dataclasses.dataclass(frozen=True, slots=True)
class Batch:
    images: object

    def __repr__(self):
        return "Batch"


class Bare:
    def __init__(self, images):
        self.images, self.itself = images, self


class Reader(nn.Linear):
    def __init__(self):
        super().__init__(4, 4, dtype=torch.float64)

    def forward(self, batch, config=None, act=torch.tanh):
        return act(super().forward(torch.as_tensor(batch.images))) * (config.scale if config else 1)


HOLDERS = {
    "dataclass": Batch,
    "array": lambda x: Batch(x.numpy()),
    "object": Bare,
    "namespace": lambda x: types.SimpleNamespace(images=x, others=[Batch(x + 1)]),
    "encoding": lambda x: hf.BatchEncoding({"images": x}, [x.sum().item()], n_sequences=1),
}


def rows():
    return torch.randn(3, 4, dtype=torch.float64)


@pytest.mark.parametrize("name", HOLDERS)
def test_tensors_in_an_object_are_inputs(name, exports):
    assert_matches_in_f64(Case(Reader(), [(HOLDERS[name](rows()), rows()) for _ in range(3)], F.mse_loss))
    assert len(exports) == 1


def test_another_argument_costs_a_plan_only_when_it_changes(exports):
    ours, config, leaky = Reader(), hf.BertConfig(), nn.LeakyReLU()
    with yoke.Trainer(ours, torch.optim.SGD(ours.parameters()), F.mse_loss) as trainer:
        for scale, slope, act in [(1, 0, F.gelu), (2, 0, F.gelu), (2, 0, leaky), (2, 0.5, leaky)] * 2:
            config.scale, leaky.negative_slope, batch, y = scale, slope, Batch(rows()), rows()
            expected = F.mse_loss(ours(batch, config, act), y).item()
            assert float(trainer.step(batch, y, config=config, act=act)) == pytest.approx(expected, rel=1e-9)
    assert len(exports) == 4


def test_refuses_an_object_that_it_cannot_look_into():
    model = Reader()
    trainer = yoke.Trainer(model, torch.optim.SGD(model.parameters()), F.mse_loss)
    with trainer, pytest.raises(yoke.UnsupportedError, match="argument of type Bare.*lock.*in a list or a dict"):
        trainer.step(Bare(threading.Lock()), rows())


def test_a_submodule_as_an_argument_costs_no_further_plan(exports):
    model = Reader()
    model.act = nn.PReLU().double()
    with yoke.Trainer(model, torch.optim.SGD(model.parameters()), F.mse_loss) as trainer:
        for _ in range(3):
            trainer.step(Batch(rows()), rows(), act=model.act)
    assert len(exports) == 1 and model.act.weight != 0.25
