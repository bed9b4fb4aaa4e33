"""The command's metrics against scikit-learn, and its losses and rates against PyTorch."""

import json

import numpy as np
import pytest
import torch
import yoke
from sklearn import metrics
from test_checkpoints import command
from torch import nn
from torch.nn import functional as F


def scored(folder, logits, labels, loss):
    """By a model whose outputs are its inputs."""
    model = nn.Linear(logits.shape[1], logits.shape[1]).double()
    nn.init.eye_(model.weight), nn.init.zeros_(model.bias)
    yoke.save(model, (logits,), folder / "m", loss=loss, preprocess={"scale": "none"})
    np.savez(folder / "data.npz", x=logits, y=labels)
    return json.loads(command("eval", folder / "m", "--data", folder / "data.npz", "--json"))


def assert_equal(ours, **theirs):
    for key, value in theirs.items():
        np.testing.assert_allclose(np.array(ours[key], dtype=float), value, rtol=0, atol=1e-9, err_msg=key)


@pytest.mark.parametrize(("outputs", "loss"), [(1, "bce"), (2, "cross_entropy"), (5, "cross_entropy")])
def test_class_metrics_equal_scikit_learns_with_ties_and_absent_classes(tmp_path, outputs, loss):
    labels = torch.randint(min(max(outputs, 2), 3), (300,))  # of five, the fourth is only answered and the fifth never
    logits = (torch.randn(12, outputs) - 9 * (torch.arange(outputs) == 4)).double()[torch.randint(12, (300,))]
    logits[:, -1 if outputs < 3 else 1] += labels == 1
    p = torch.cat([torch.zeros(300, 1), logits], 1).softmax(1) if outputs == 1 else logits.softmax(1)
    answers, every = p.argmax(1), range(p.shape[1])
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(labels, answers, labels=every, zero_division=0)
    aucs = [metrics.roc_auc_score(labels == k, p[:, k]) if k in labels else np.nan for k in every]
    assert_equal(
        scored(tmp_path, logits, labels, loss),
        balanced_accuracy=metrics.balanced_accuracy_score(labels, answers),
        f1=metrics.f1_score(labels, answers, average="macro"),
        auc=np.nanmean(aucs),
        class_precision=precision,
        class_recall=recall,
        class_f1=f1,
        class_auc=aucs,
    )


def test_label_metrics_equal_scikit_learns(tmp_path):
    labels = (torch.rand(200, 3) < 0.3).double()
    logits = (torch.randn(200, 3) + labels).round()
    assert_equal(
        scored(tmp_path, logits, labels, "bce"),
        balanced_accuracy=np.nan,
        f1=metrics.f1_score(labels, logits > 0, average="macro"),
        auc=metrics.roc_auc_score(labels, logits),
        class_precision=metrics.precision_score(labels, logits > 0, average=None),
    )


def weighted(weights, smoothing=0.0):
    return lambda y, labels: F.cross_entropy(y, labels, torch.tensor(weights).double(), label_smoothing=smoothing)


LOSSES = {
    "--class-weights 1,4,0.5": (3, weighted([1, 4, 0.5])),
    "--class-weights balanced --label-smoothing 0.1 --shards 3": (3, weighted([0.5, 2, 2], 0.1)),
    "--label-smoothing 0.2": (3, weighted([1, 1, 1], 0.2)),
    "--class-weights 1,3": (
        1,
        lambda y, labels: F.binary_cross_entropy_with_logits(y[:, 0], labels.double(), pos_weight=torch.tensor(3)),
    ),
}


@pytest.mark.parametrize("flags", LOSSES)
def test_weights_smoothing_warmup_and_betas_train_as_in_pytorch(tmp_path, flags):
    outputs, loss = LOSSES[flags]
    model = nn.Sequential(nn.Linear(4, 6), nn.Tanh(), nn.Linear(6, outputs)).double()
    x, labels = torch.randn(12, 4).double(), torch.tensor([0, 0, 1, 0, 2, 0, 0, 1, 0, 0, 2, 0]) % max(outputs, 2)
    yoke.save(model, (x,), tmp_path / "m", loss="bce" if outputs == 1 else None, preprocess={"scale": "none"})
    np.savez(tmp_path / "data.npz", x=x, y=labels)
    flags += (
        " --epochs 3 --batch 6 --no-shuffle --dtype f64 --lr 0.05 --warmup 2 --schedule cosine --betas 0.8,0.9 --json"
    )
    report = json.loads(
        command("train", tmp_path / "m", "--data", tmp_path / "data.npz", "--out", tmp_path / "out", *flags.split())
    )

    optimizer = torch.optim.Adam(model.parameters(), 0.05, (0.8, 0.9))
    rates = torch.optim.lr_scheduler
    schedule = rates.SequentialLR(
        optimizer, [rates.LinearLR(optimizer, 0.5, total_iters=1), rates.CosineAnnealingLR(optimizer, 4)], [2]
    )
    losses = []
    for rows in [slice(0, 6), slice(6, 12)] * 3:
        optimizer.zero_grad()
        losses.append(loss(model(x[rows]), labels[rows]))
        losses[-1].backward()
        optimizer.step()
        schedule.step()
    assert report["epochs"][-1]["loss"] == pytest.approx((losses[-2] + losses[-1]).item() / 2, abs=1e-9)
    torch.testing.assert_close(yoke.load_weights(tmp_path / "out"), dict(model.state_dict()), rtol=0, atol=1e-9)


@pytest.mark.parametrize(("names", "keeps_head"), [("dog cat", True), ("ant bee", False), ("ant bee cow", False)])
def test_a_saved_module_gets_a_new_head_only_for_new_classes(tmp_path, names, keeps_head):
    model = nn.Sequential(nn.Linear(2, 8), nn.ReLU(), nn.Linear(8, 2))
    yoke.save(model, (torch.zeros(1, 2),), tmp_path / "m", classes=["dog", "cat"])
    rows = [f"{n},{n % 5},{name}\n" for n, name in enumerate(names.split() * 4)]
    (tmp_path / "data.csv").write_text("".join(["a,b,label\n", *rows]))
    command(
        "train", tmp_path / "m", "--data", tmp_path / "data.csv", "--lr", 0, "--epochs", 1, "--out", tmp_path / "out"
    )
    weights = yoke.load_weights(tmp_path / "out")
    assert torch.equal(weights["0.weight"], model[0].weight)
    assert torch.equal(weights["2.weight"], model[2].weight) == keeps_head and weights["2.weight"].all()
    assert (
        json.loads(command("eval", tmp_path / "out", "--data", tmp_path / "data.csv", "--json"))["classes"]
        == names.split()
    )
