"""A program may do anything inside the block: it takes effect as in PyTorch, or raises."""

import copy
import gc
import os
import pickle
import signal

import numpy as np
import pytest
import torch
import yoke
from matching import flat, step_in_pytorch
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, TensorDataset
from yoke.mirror import Mirror


def network():
    return nn.Sequential(nn.Linear(3, 5), nn.BatchNorm1d(5), nn.LeakyReLU(0.1), nn.Linear(5, 2)).double()


def batch(samples=6):
    return torch.randn(samples, 3, dtype=torch.float64), torch.randint(2, (samples,))


class Twins:
    """The same model and optimiser twice: ours trains in Yoke, and theirs in PyTorch."""

    def __init__(self, model=None, loss=F.cross_entropy):
        self.ours, self.loss = model or network(), loss
        self.theirs = copy.deepcopy(self.ours)
        self.optimizers = [torch.optim.Adam(m.parameters(), 0.05, eps=1e-4) for m in (self.ours, self.theirs)]
        self.trainer = yoke.Trainer(self.ours, self.optimizers[0], loss=loss)

    def step(self, *args, **kwargs):
        args = args or (() if kwargs else batch())
        expected = step_in_pytorch(self.theirs, self.optimizers[1], self.loss, *args, **kwargs)
        assert float(self.trainer.step(*args, **kwargs)) == pytest.approx(expected, rel=1e-9)

    def both(self, change):
        change(self.ours, self.optimizers[0])
        change(self.theirs, self.optimizers[1])

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.trainer.close()
        torch.testing.assert_close(self.ours.state_dict(), self.theirs.state_dict(), rtol=1e-9, atol=1e-9)


READERS = {
    "call": lambda model, _: model(torch.eye(3, dtype=torch.float64)),
    "a submodule's forward": lambda model, _: model[0].forward(torch.eye(3, dtype=torch.float64)),
    "state_dict": lambda model, _: model[3].state_dict(),
    "the optimiser's state_dict": lambda _, optimizer: optimizer.state_dict()["state"],
    "deepcopy": lambda model, _: copy.deepcopy(model).state_dict(),
    "pickle": lambda model, _: pickle.loads(pickle.dumps(model)).state_dict(),
}


@pytest.mark.parametrize("name", READERS)
def test_nobody_reads_stale_weights(name):
    with Twins() as twins:
        for _ in range(2):
            twins.step()
            seen = []
            twins.both(lambda *pair, seen=seen: seen.append(READERS[name](*pair)))
            torch.testing.assert_close(*seen, rtol=1e-9, atol=1e-9)
    assert vars(twins.ours).keys() == vars(twins.theirs).keys()


def halve_after_sync(model, _):
    model.state_dict()
    model[0].weight.data.mul_(0.5)


def new_head(model, optimizer):
    torch.manual_seed(1)
    model[3] = nn.Linear(5, 2).double()
    optimizer.add_param_group({"params": model[3].parameters(), "lr": 0.2})


CHANGES = {
    "mode": lambda model, _: model[1].train(not model[1].training),
    "freezing": lambda model, _: model[0].weight.requires_grad_(not model[0].weight.requires_grad),
    "an attribute": lambda model, _: setattr(model[2], "negative_slope", 2 * model[2].negative_slope),
    "a forward hook": lambda model, _: model[2].register_forward_hook(lambda _, x, y: y * y),
    "load_state_dict": lambda model, _: model.load_state_dict(
        {k: v * 0 + 1 for k, v in network()[:2].state_dict().items()}, strict=False
    ),
    "the optimiser's state": lambda _, optimizer: optimizer.load_state_dict(optimizer.state_dict() | {"state": {}}),
    "a weight after a sync": halve_after_sync,
    "a new head": new_head,
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_takes_effect(name):
    with Twins() as twins:
        for _ in range(2):
            twins.step()
            twins.step()
            twins.both(CHANGES[name])
        twins.step()


def test_an_array_may_change_in_place_between_steps():
    factors = np.ones(2)
    with Twins(network(), lambda y, target: float(factors[0]) * F.cross_entropy(y, target)) as twins:
        twins.step()
        factors[0] = 3
        twins.step()


def test_a_frozen_weight_and_a_constant_may_change_between_steps():
    class_weights = torch.ones(2, dtype=torch.float64)
    model = network()
    model[0].requires_grad_(False)
    with Twins(model, lambda y, target: F.cross_entropy(y, target, class_weights)) as twins:
        twins.step()
        twins.both(lambda model, _: model[0].weight.neg_())
        twins.step()
        class_weights[0] = 3
        twins.step()


@pytest.mark.parametrize("edit", [lambda w: w.detach().mul_(2), lambda w: w.data.mul_(2)])
def test_changing_a_stale_weight_raises_and_keeps_the_training(edit):
    with Twins() as twins:
        twins.step()
        edit(twins.ours[0].weight)
        with pytest.raises(yoke.InputError, match=r"0\.weight changed .* trainer\.sync"):
            twins.trainer.sync()
        twins.step()


def test_takes_any_batch_size_and_reused_numpy_arrays(monkeypatch):
    monkeypatch.setenv("YOKE_SHARDS", "4@cpu,2@cpu")
    with Twins(nn.Linear(3, 2).double()) as twins:
        for samples in (6, 1, 3, 6):
            twins.step(*batch(samples))
        x, y = np.zeros((6, 3)), np.zeros(6, np.int64)
        for fresh in [batch() for _ in range(5)]:
            x[:], y[:] = fresh
            twins.trainer.step(x[::-1], y[::-1])
            step_in_pytorch(twins.theirs, twins.optimizers[1], F.cross_entropy, *fresh)
    assert twins.trainer.stats()["plan"] == {
        "grain": "step",
        "shards": [4, 2],
        "settings": "YOKE_GRAIN=step YOKE_SHARDS=4@cpu,2@cpu",
    }


class OwnLoss(nn.Linear):
    def forward(self, pair, scale, power=2, offset=None):
        return {"loss": ((super().forward(pair["x"]) * scale + offset).abs() ** power).mean()}


def test_takes_nested_shared_and_plain_arguments():
    model, loss = OwnLoss(3, 2).double(), None
    twin = copy.deepcopy(model)
    optimizers = [torch.optim.SGD(m.parameters(), 0.1) for m in (model, twin)]
    with yoke.Trainer(model, optimizers[0], loss) as trainer:
        for power in (2, 3, 2):
            args, kwargs = (
                ({"x": batch()[0]}, torch.rand(()).double()),
                {"power": power, "offset": torch.rand(2).double()},
            )
            trainer.step(*args, **kwargs)
            optimizers[1].zero_grad()
            twin(*args, **kwargs)["loss"].backward()
            optimizers[1].step()
    torch.testing.assert_close(model.state_dict(), twin.state_dict())


def test_a_running_loss_is_a_number_as_with_tensors():
    model, x = nn.Linear(3, 1), torch.randn(4, 3)
    with yoke.Trainer(model, torch.optim.SGD(model.parameters()), loss=F.mse_loss) as trainer:
        first, second = (trainer.step(x, x[:, :1]) for _ in range(2))
        assert sum([first, second.detach()]) == first + second == first.item() + second.item()
        assert 4 * first == first * 4 == first / 0.25 == 4 * first.item()
        assert 1 - first == -(first - 1) == -first + 1 == 1 - first.item()
        assert 0 < second < first <= first.item() and min(float("inf"), first, second) is second
        assert first >= second and round(first, 2) == round(first.item(), 2)


def test_trains_a_parameter_that_only_the_loss_knows():
    def run(in_yoke):
        torch.manual_seed(0)
        model, temperature = network(), torch.ones((), dtype=torch.float64, requires_grad=True)
        decayed = [model[0].weight]

        def loss(y, target):
            return F.cross_entropy(y * temperature, target) + decayed[0].square().sum()

        optimizer = torch.optim.SGD([*model.parameters(), temperature], 0.1)
        if in_yoke:
            with yoke.Trainer(model, optimizer, loss) as trainer:
                trainer.step(*batch())
        else:
            step_in_pytorch(model, optimizer, loss, *batch())
        return flat([*model.parameters(), temperature])

    torch.testing.assert_close(run(True), run(False))


class Noisy(nn.Module):
    """The gradient of its weight is the noise of each sample."""

    def __init__(self, noise):
        super().__init__()
        self.noise, self.weight = noise, nn.Parameter(torch.zeros(4, 8, 500, dtype=torch.float64))

    def forward(self, rows):
        picked = self.weight[rows]
        return -(picked * self.noise(picked.detach() * 0 + 1)).sum()


NOISES = {
    "dropout": (lambda x: F.dropout(x, 0.25), 1, 1 / 3),
    "channels": (lambda x: F.dropout1d(x.view(-1, 2000, 2), 0.5).view_as(x), 1, 1),
    "bernoulli": (lambda x: torch.empty_like(x).bernoulli_(0.2), 0.2, 0.16),
    "uniform": (lambda x: torch.rand(x.shape), 0.5, 1 / 12),
    "normal": (lambda x: 2 * torch.randn_like(x) + 1, 1, 4),
    "attention": (
        lambda x: F.scaled_dot_product_attention(*[x.view(-1, 4000, 1, 1)] * 3, dropout_p=0.5).view_as(x),
        1,
        1,
    ),
}


@pytest.mark.parametrize("name", NOISES)
def test_noise_has_its_moments_and_follows_the_seed_but_not_the_plan(name, monkeypatch):
    noise, mean, variance = NOISES[name]

    def two_draws(seed, shards):
        monkeypatch.setenv("YOKE_SHARDS", shards)
        torch.manual_seed(seed)
        model, sums = Noisy(noise), []
        with yoke.Trainer(model, torch.optim.SGD(model.parameters(), 1)) as trainer:
            for _ in range(2):
                trainer.step(torch.arange(4))
                sums.append(model.state_dict()["weight"].clone())
        return torch.stack([sums[0], sums[1] - sums[0]])

    draws = two_draws(0, "1")
    assert (draws.mean().item(), draws.var().item()) == pytest.approx((mean, variance), rel=0.05)
    assert not torch.allclose(draws[0], draws[1]) and not torch.allclose(draws[0, 0], draws[0, 1])
    torch.testing.assert_close(two_draws(0, "3"), draws)
    assert not torch.allclose(two_draws(1, "1"), draws)


def test_a_token_or_a_class_out_of_range_raises_with_its_value_and_moves_nothing():
    with Twins(nn.Sequential(nn.Embedding(7, 3), nn.Flatten(), nn.Linear(6, 4)).double()) as twins:
        tokens, labels = torch.tensor([[0, 6], [1, 2]]), torch.tensor([3, -100])
        twins.step(tokens, labels)
        with pytest.raises(yoke.InputError, match=r"layer 0 \(Embedding\): sample 0 has token 7, .* 0 to 6"):
            twins.trainer.step(tokens + 1, labels)
        with pytest.raises(yoke.InputError, match="sample 1 has class 4294967296"):
            twins.trainer.step(tokens, torch.tensor([0, 1 << 32]))
        twins.step(tokens, labels)


@pytest.fixture
def interruptible():
    """A shell's background job starts with Ctrl-C ignored."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


def test_an_exception_and_ctrl_c_leave_whole_weights(monkeypatch, interruptible):
    download = Mirror._download

    def interrupted(*arguments):
        os.kill(os.getpid(), signal.SIGINT)
        download(*arguments)

    with Twins() as twins:
        with pytest.raises(ZeroDivisionError), twins.trainer:
            twins.step()
            raise ZeroDivisionError
        torch.testing.assert_close(flat(twins.ours.parameters()), flat(twins.theirs.parameters()))
        monkeypatch.setattr(Mirror, "_download", interrupted)
        with pytest.raises(KeyboardInterrupt), twins.trainer:
            twins.step()
        torch.testing.assert_close(flat(twins.ours.parameters()), flat(twins.theirs.parameters()))


def test_keeps_master_weights_for_a_module_in_bf16():
    model = nn.Linear(1, 1, bias=False, dtype=torch.bfloat16)
    nn.init.ones_(model.weight)
    with yoke.Trainer(model, torch.optim.SGD(model.parameters(), 2**-11), loss=lambda y, _: y.mean()) as trainer:
        for _ in range(16):  # each too small to change a bf16 number
            trainer.step(torch.ones(2, 1), torch.ones(2))
            trainer.sync()
    assert (model.weight.dtype, model.weight.item()) == (torch.bfloat16, 1 - 2**-7)


def collecting(samples):
    gc.collect()
    return torch.utils.data.default_collate(samples)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_shares_the_process_with_pytorch_and_its_workers(device, arrange):
    arrange("gpu" if device == "cuda" else "cpu")
    forgotten = Twins()  # garbage that the workers inherit
    forgotten.step()
    del forgotten
    loader = DataLoader(TensorDataset(*batch(20)), 6, num_workers=2, collate_fn=collecting, pin_memory=device == "cuda")
    with Twins(network().to(device)) as twins:
        for _ in range(2):
            for x, y in loader:
                twins.step(x.to(device, non_blocking=True), y.to(device, non_blocking=True))
        assert twins.trainer.stats()["tasks"]["cuda" if device == "cuda" else "cpu"] > 0
    gc.collect()
