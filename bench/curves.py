"""Whether training in bf16 ends where PyTorch's does under autocast, from the same weights and batches."""

import copy
import pydoc_data.topics
import statistics
from collections.abc import Iterator

import fashion_mnist
import timm
import torch
import yoke
from public_models import MODELS, Classifier
from timing import HAS_GPU, print_table
from torch import Tensor, nn

STEPS, LAST, RATE = 300, 50, 1e-3
Batches = list[tuple[Tensor, Tensor]]


def as_tensor(data: bytes) -> Tensor:
    return torch.frombuffer(bytearray(data), dtype=torch.uint8).long()


def pages() -> Batches:
    """Of Python's own manual."""
    text = as_tensor("".join(pydoc_data.topics.topics.values()).encode())
    positions = torch.randint(len(text) - 129, (STEPS, 32, 1)) + torch.arange(128)
    return [(text[own], text[own + 1]) for own in positions]


def clothes() -> Batches:
    pixels, labels = (as_tensor(array.tobytes()) for array in fashion_mnist.read("train"))
    images = pixels.view(-1, 1, 28, 28) / 255
    return [(images[own], labels[own]) for own in torch.randint(len(labels), (STEPS, 256))]


def losses(original: nn.Module, batches: Batches, in_yoke: bool) -> Iterator[float]:
    device = "cuda" if HAS_GPU else "cpu"
    model = copy.deepcopy(original).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), RATE)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, STEPS)
    trainer = yoke.Trainer(model, optimizer, dtype="bf16") if in_yoke else None
    for x, labels in batches:
        if trainer:
            yield trainer.step(x, labels).item()
        else:
            optimizer.zero_grad()
            with torch.autocast(device, torch.bfloat16):
                loss = model(x.to(device), labels.to(device))
            loss.backward()
            optimizer.step()
            yield loss.item()
        schedule.step()
    if trainer:
        trainer.close()


def run() -> None:
    def rows() -> Iterator[list[str]]:
        torch.manual_seed(0)
        resnet = Classifier(timm.create_model("resnet18", in_chans=1, num_classes=10))
        for name, model, batches in [
            ("tiny_gpt", MODELS["tiny_gpt"]().model, pages()),
            ("resnet18", resnet, clothes()),
        ]:
            ours, theirs = (statistics.mean(list(losses(model, batches, in_yoke))[-LAST:]) for in_yoke in (True, False))
            yield [f"`{name}`", f"{ours:.4f}", f"{theirs:.4f}", f"{ours / theirs - 1:+.1%}"]

    print_table(["Model", f"Yoke's mean loss in the last {LAST} steps", "PyTorch's", "Difference"], rows())
