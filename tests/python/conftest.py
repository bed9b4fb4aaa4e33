import os

import pytest
import torch
import yoke


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def exact_convolutions():
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


@pytest.fixture
def exports(monkeypatch):
    """Gains an entry with each export."""
    calls, export = [], torch.export.export
    monkeypatch.setattr(torch.export, "export", lambda *args, **kwargs: calls.append(1) or export(*args, **kwargs))
    return calls


@pytest.fixture(scope="session")
def has_gpu():
    model = torch.nn.Linear(1, 1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STARPU_NCPU", "0")
        try:
            yoke.Trainer(model, torch.optim.SGD(model.parameters())).close()
        except yoke.InputError:
            assert os.environ.get("YOKE_REQUIRE_CUDA") != "1", "there is no GPU"
            return False
    return True


ARRANGEMENTS = {
    "cpu": {"STARPU_NCUDA": "0"},
    # Whether dmda uses the second worker would depend on its timings.
    "emulated": {
        "STARPU_NCUDA": "0",
        "YOKE_EMULATE": "1,2",
        "YOKE_SHARDS": "2",
        "YOKE_GRAIN": "layer",
        "STARPU_SCHED": "random",
    },
    "gpu": {"STARPU_NCPU": "0"},
    "both": {"YOKE_SHARDS": "1@cpu,3@cuda"},  # for a batch of four
}


@pytest.fixture
def arrange(monkeypatch, has_gpu):
    def set_variables(name):
        if name in ("gpu", "both") and not has_gpu:
            pytest.skip("there is no GPU")
        for variable, value in ARRANGEMENTS[name].items():
            monkeypatch.setenv(variable, value)

    return set_variables
