import importlib
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import yoke
from models import BATCH, WORDS, bert, gpt2, tokens
from PIL import Image
from safetensors import safe_open
from torch import nn


def command(*arguments, status=0):
    done = subprocess.run(
        [sys.executable, "-m", "yoke", *map(str, arguments)], capture_output=True, text=True, check=False
    )
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr * (status != 0)


def predicted(checkpoint, source):
    command("predict", checkpoint, source, "--out", checkpoint.with_name("outputs.npy"))
    return torch.from_numpy(np.load(checkpoint.with_name("outputs.npy")))


def photo(file, width, height):
    """Smooth colours with sharp edges, at which a cubic filter overshoots."""
    rng = np.random.default_rng(0)
    image = Image.fromarray(rng.integers(256, size=(6, 7, 3), dtype=np.uint8)).resize((width, height), Image.BICUBIC)
    blocks = Image.fromarray(rng.integers(2, size=(9, 11, 3), dtype=np.uint8) * 255).resize(
        (width // 2, height // 2), Image.NEAREST
    )
    image.paste(blocks, (width // 3, height // 5))
    image.save(file, quality=90)
    return file


def test_the_command_predicts_for_any_batch_in_evaluation_mode(tmp_path):
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Dropout(), nn.Flatten(), nn.Linear(36, 3))
    x = torch.randn(37, 3, 5, 5)
    model(x)
    model[2].eval()
    yoke.save(model, (x[:1],), tmp_path / "m.safetensors", classes=["a", "b", "c"])
    assert [module.training for module in model] == [True, True, False, True, True]
    np.save(tmp_path / "x.npy", x)
    expected = model.eval()(x)
    torch.testing.assert_close(
        predicted(tmp_path / "m.safetensors", tmp_path / "x.npy"), expected, rtol=1e-5, atol=1e-5
    )
    answers = json.loads(command("predict", tmp_path / "m.safetensors", tmp_path / "x.npy", "--json"))["predictions"]
    assert [answer["class"] for answer in answers] == ["abc"[index] for index in expected.argmax(1)]


def test_a_saved_gpt2_scores_and_goes_on_with_a_list_of_tokens(tmp_path):
    model, corpus = gpt2().eval(), torch.randint(WORDS, (3 * 6 + 1,))
    yoke.save(model, (corpus[None, :6],), saved := tmp_path / "m.safetensors")
    np.save(tmp_path / "corpus.npy", corpus)
    logits = model(corpus[:-1].view(3, 6)).logits
    expected = nn.functional.cross_entropy(logits.flatten(0, 1), corpus[1:]).item()
    scores = json.loads(command("eval", saved, "--data", tmp_path / "corpus.npy", "--json"))
    assert scores["loss"] == pytest.approx(expected, abs=1e-5)
    command("train", saved, "--data", tmp_path / "corpus.npy", "--out", tmp_path / "tuned")
    assert (
        json.loads(command("eval", tmp_path / "tuned", "--data", tmp_path / "corpus.npy", "--json"))["loss"] < expected
    )

    np.save(tmp_path / "prompt.npy", corpus[:2])
    answer = command("predict", saved, tmp_path / "prompt.npy", "--length", 6, "--temperature", 0)
    text = corpus[:2].tolist()
    for _ in range(6):
        text.append(model(torch.tensor([text[-6:]])).logits[0, -1].argmax().item())
    assert list(map(int, answer.split())) == text[2:]


def test_the_command_trains_a_saved_model_as_pytorch_does(tmp_path):
    model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Tanh(), nn.Linear(4, 2)).double().eval()
    x, y = torch.randn(8, 3).double(), torch.arange(8) % 2
    yoke.save(model, (x,), tmp_path / "m.safetensors")
    with safe_open(tmp_path / "m.safetensors", "pt") as file:
        model_file = file.metadata()["yoke.model"]
    assert json.loads(model_file)["graph"]["head"] == "3"
    (tmp_path / "m.json").write_text(model_file)
    np.savez(tmp_path / "data.npz", x=x, y=y)
    flags = "--epochs 1 --batch 8 --optimizer sgd --lr 0.1 --dtype f64 --scale none --validation 0".split()
    command(
        "train",
        tmp_path / "m.json",
        "--init",
        tmp_path / "m.safetensors",
        "--data",
        tmp_path / "data.npz",
        "--out",
        tmp_path / "t.safetensors",
        *flags,
    )
    nn.functional.cross_entropy(model.train()(x), y).backward()
    torch.optim.SGD(model.parameters(), 0.1).step()
    torch.testing.assert_close(yoke.load_weights(tmp_path / "t.safetensors"), dict(model.state_dict()))


def test_a_language_model_keeps_its_tied_weights_and_checks_its_tokens(tmp_path):
    model, ids = gpt2().eval(), tokens()["input_ids"]
    yoke.save(model, (ids,), tmp_path / "m.safetensors")
    fresh = gpt2().eval()
    fresh.load_state_dict(yoke.load_weights(tmp_path / "m.safetensors"))
    assert torch.equal(fresh(ids).logits, model(ids).logits)
    np.save(tmp_path / "x.npy", ids[:3])
    torch.testing.assert_close(predicted(tmp_path / "m.safetensors", tmp_path / "x.npy"), model(ids[:3]).logits)
    ids[BATCH - 1, 2] = WORDS
    np.save(tmp_path / "x.npy", ids)
    assert f"token {WORDS}" in command("predict", tmp_path / "m.safetensors", tmp_path / "x.npy", status=2)


def test_several_inputs_have_the_names_of_the_arguments(tmp_path):
    model, batch = bert().eval(), tokens(padded=True)
    yoke.save(model, tuple(batch.values()), tmp_path / "m.safetensors")
    np.savez(tmp_path / "x.npz", **batch)
    torch.testing.assert_close(predicted(tmp_path / "m.safetensors", tmp_path / "x.npz"), model(**batch).logits)


class Pixels(nn.Flatten):
    def __init__(self, config):
        super().__init__()
        self.pretrained_cfg, self.unused = config, nn.Parameter(torch.ones(1))


@pytest.mark.parametrize("size", [(500, 375), (97, 1203), (20, 31), (1600, 1200)])
@pytest.mark.parametrize(
    "options", [("bicubic", 0.95, "center"), ("bilinear", 0.875, "center"), ("bicubic", 1.0, "squash")]
)
def test_pictures_become_timms_pixels(size, options, tmp_path):
    config = dict(zip(("interpolation", "crop_pct", "crop_mode"), options, strict=True))
    config |= {"input_size": (3, 40, 40), "mean": (0.4, 0.5, 0.6), "std": (1.0, 0.5, 2.0)}
    yoke.save(Pixels(config), (torch.zeros(1, 3, 40, 40),), tmp_path / "m.safetensors")
    file = photo(tmp_path / "photo.jpg", *size)
    expected = timm.data.create_transform(**config)(Image.open(file))
    levels = (
        (predicted(tmp_path / "m.safetensors", file).view_as(expected) - expected).abs()
        * torch.tensor(config["std"]).view(3, 1, 1)
        * 255
    )
    assert (
        levels.max() < 1.01 and levels.median() < 0.01
    )  # Pillow's weights have fewer bits, which tips a few roundings


def test_timms_mean_and_std_are_not_applied_twice(tmp_path):
    pixels = torch.linspace(0, 1, 96).view(2, 3, 4, 4)
    normalised = (pixels - 0.5) / 0.5
    checkpoint, array = tmp_path / "m.safetensors", tmp_path / "x.npy"
    model = Pixels({"mean": (0.5,) * 3, "std": (0.5,) * 3})
    yoke.save(model, (normalised,), checkpoint, loss="mse")
    np.save(array, pixels)
    torch.testing.assert_close(predicted(checkpoint, array), normalised.flatten(1))
    for wrong in (normalised, 255 * pixels):
        np.save(array, wrong)
        assert "are for pixels from 0 to 1" in command("predict", checkpoint, array, status=2)

    yoke.save(model, (normalised,), checkpoint, loss="mse", preprocess={"scale": "none"})
    np.save(array, normalised)
    torch.testing.assert_close(predicted(checkpoint, array), normalised.flatten(1))


@pytest.mark.parametrize(
    "forward, words",
    [
        (lambda x: x / len(x), "depends on the size of the batch"),
        (lambda x: x if x.shape[0] < 5 else -x, "depends on the size of the batch"),
        (lambda x: x - x.mean(0), "depends on the other samples"),
        (lambda x: x @ x.T, "mixes the samples"),
        (lambda x: x.T, "samples on its first axis"),
    ],
)
def test_refuses_a_model_that_depends_on_its_batch(forward, words, tmp_path):
    model = nn.Linear(3, 3)
    model.register_forward_hook(lambda _, x, y: forward(y))
    with pytest.raises(yoke.UnsupportedError, match=words):
        yoke.save(model, (torch.zeros(2, 3),), tmp_path / "m.safetensors")
    assert not list(tmp_path.iterdir())


def test_a_gpt_from_a_model_file_is_its_pytorch_twin(tmp_path, monkeypatch):
    root = Path(__file__).parents[2]
    monkeypatch.syspath_prepend(root / "scripts")
    model_file = json.loads((root / "examples/models/gpt.json").read_text())
    model_file["layers"][2]["layers"][1] |= {"key_heads": 2, "rotary": 500}
    (tmp_path / "gpt.json").write_text(json.dumps(model_file))
    ids = torch.randint(256, (6, 65))
    np.savez(tmp_path / "data.npz", x=ids[:, :-1].byte(), y=ids[:, 1:])
    command(
        "train",
        tmp_path / "gpt.json",
        "--data",
        tmp_path / "data.npz",
        "--epochs",
        2,
        "--out",
        tmp_path / "m.safetensors",
    )
    twin = importlib.import_module("torch_model").make_model(model_file)
    twin.load_state_dict(yoke.load_weights(tmp_path / "m.safetensors"))
    torch.testing.assert_close(predicted(tmp_path / "m.safetensors", tmp_path / "data.npz"), twin(ids[:, :-1]))


@pytest.mark.parametrize(
    "loss, finish",
    [
        ("bce", torch.sigmoid),
        ("bce", lambda y: y.sigmoid_().float()[:, 1:].unsqueeze(1).flatten(1)),
        (None, nn.Softmax(1)),
        (None, lambda y: y[:, None].softmax(-1).mT.squeeze(2).contiguous()),
    ],
)
def test_a_last_sigmoid_or_softmax_is_applied_once(loss, finish, tmp_path):
    model, x = nn.Linear(4, 3), 3 * torch.randn(6, 4)
    model.register_forward_hook(lambda _, x, y: finish(y))
    yoke.save(model, (x,), saved := tmp_path / "m.safetensors", loss=loss)
    outputs = model(x).detach()
    y = torch.rand_like(outputs).round() if loss else torch.arange(6) % 3
    np.savez(data := tmp_path / "data.npz", x=x, y=y)
    expected = nn.functional.binary_cross_entropy(outputs, y) if loss else nn.functional.nll_loss(outputs.log(), y)
    assert json.loads(command("eval", saved, "--data", data, "--json"))["loss"] == pytest.approx(expected, abs=1e-5)
    answers = json.loads(command("predict", saved, data, "--json"))["predictions"]
    probabilities = torch.tensor([answer["values" if loss else "probability"] for answer in answers])
    torch.testing.assert_close(probabilities, outputs if loss else outputs.amax(1))


@pytest.mark.parametrize(
    "finish, is_over_classes",
    [
        (nn.Softmax(1), True),
        (lambda y: y.permute(0, 2, 3, 1).softmax(3).permute(0, 3, 1, 2), True),
        (nn.Softmax(2), False),
        (lambda y: y.flatten(1).softmax(1).view_as(y), False),
        (lambda y: y.softmax(1)[:, :2], False),
    ],
)
def test_only_a_softmax_over_the_classes_gives_their_probabilities(finish, is_over_classes, tmp_path):
    model, x, y = nn.Conv2d(2, 3, 1), torch.randn(6, 2, 3, 5), torch.randint(2, (6, 3, 5))
    model.register_forward_hook(lambda _, x, y: finish(y))
    yoke.save(model, (x,), saved := tmp_path / "m.safetensors")
    np.savez(data := tmp_path / "data.npz", x=x, y=y)
    expected = nn.functional.cross_entropy(model(x).log() if is_over_classes else model(x), y).item()
    assert json.loads(command("eval", saved, "--data", data, "--json"))["loss"] == pytest.approx(expected, abs=1e-5)
    torch.testing.assert_close(predicted(saved, data), model(x))
