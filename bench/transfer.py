"""The tutorial's recipe for a pretrained ResNet-18 on a few of Fashion-MNIST's images, beside PyTorch."""

import copy
import statistics
import tempfile
from pathlib import Path

import fashion_mnist
import numpy as np
import timm
import torch
import yoke
from PIL import Image
from timing import print_table, yoke_train
from torch import Tensor, nn
from torch.nn import functional as F

MODEL = "resnet18.a1_in1k"
CLASSES, PER_CLASS = 10, {"train": 30, "val": 10, "test": 100}
EPOCHS, BATCH, RATE = 10, 32, 0.01
SEEDS = range(3)
BAR = 2  # points of accuracy

Split = tuple[Tensor, Tensor]


def write_folder(folder: Path) -> Path:
    images, labels = fashion_mnist.read("t10k")
    for label in range(CLASSES):
        unused = iter(np.flatnonzero(labels == label))
        for split, count in PER_CLASS.items():
            (inner := folder / split / str(label)).mkdir(parents=True)
            for _, number in zip(range(count), unused, strict=False):
                Image.fromarray(images[number]).save(inner / f"{number:05}.png")
    return folder


def in_yoke(checkpoint: Path, folder: Path, seed: int) -> tuple[float, int]:
    """The test accuracy in percent, and the epoch that was kept."""
    options = f"--freeze-except fc.* --keep best --lr {RATE} --epochs {EPOCHS} --batch {BATCH} --seed {seed}"
    report = yoke_train(checkpoint, "--data", folder, *options.split(), "--out", checkpoint.with_name(f"tuned{seed}"))
    return 100 * report["test"]["accuracy"], report["best_epoch"] + 1


@torch.no_grad()
def features_of(model: nn.Module, folder: Path) -> Split:
    """A frozen backbone gives an image the same features in every epoch, so they are computed once."""
    print(f"PyTorch reads {folder.name}", flush=True)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    files = sorted(folder.glob("*/*.png"))
    batches = (
        torch.stack([transform(Image.open(file).convert("RGB")) for file in files[first : first + BATCH]])
        for first in range(0, len(files), BATCH)
    )
    features = [model.forward_head(model.forward_features(batch), pre_logits=True) for batch in batches]
    return torch.cat(features), torch.tensor([int(file.parent.name) for file in files])


def in_pytorch(train: Split, validation: Split, test: Split, seed: int) -> tuple[float, int]:
    torch.manual_seed(seed)
    head = nn.Linear(train[0].shape[1], CLASSES)
    optimizer = torch.optim.Adam(head.parameters(), RATE)
    epochs = []
    for epoch in range(EPOCHS):
        for rows in torch.randperm(len(train[1])).split(BATCH):
            optimizer.zero_grad()
            F.cross_entropy(head(train[0][rows]), train[1][rows]).backward()
            optimizer.step()
        epochs.append((F.cross_entropy(head(validation[0]), validation[1]).item(), epoch + 1, copy.deepcopy(head)))
    _, kept, best = min(epochs)
    return 100 * (best(test[0]).argmax(1) == test[1]).double().mean().item(), kept


def run() -> None:
    model = timm.create_model(MODEL, pretrained=True).eval()
    with tempfile.TemporaryDirectory() as name:
        folder, checkpoint = write_folder(Path(name) / "photos"), Path(name) / "resnet18.safetensors"
        yoke.save(model, (torch.zeros(1, 3, 224, 224),), checkpoint)
        train, validation, test = (features_of(model, folder / split) for split in PER_CLASS)
        results = {
            "PyTorch": [in_pytorch(train, validation, test, seed) for seed in SEEDS],
            "Yoke": [in_yoke(checkpoint, folder, seed) for seed in SEEDS],
        }
    means = {name: statistics.mean(accuracy for accuracy, _ in runs) for name, runs in results.items()}
    rows = (
        [name, *(f"{accuracy:.1f}% (epoch {epoch})" for accuracy, epoch in runs), f"{means[name]:.1f}%"]
        for name, runs in results.items()
    )
    print_table(["Test accuracy", *(f"Seed {seed}" for seed in SEEDS), "Mean"], rows)
    if abs(means["Yoke"] - means["PyTorch"]) > BAR:
        raise SystemExit(f"the means are more than {BAR} points apart")
