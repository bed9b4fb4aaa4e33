"""ResNet-50 fine-tuned on streamed JPEG files, by `yoke train` and by PyTorch with its best DataLoader.

Both use AdamW, a random resized crop and a flip, and bf16 on a GPU. The weights are random, which costs the same time.
"""

import statistics
import tempfile
from pathlib import Path

import photos
import timm
import torch
import yoke
from loader_peer import DEVICE, AugmentedFolder, Epochs, Training, best_setting
from timing import HAS_GPU, print_table, yoke_train

IMAGES, BATCH, SIDE = (12_800, 128, 224) if HAS_GPU else (40, 8, 64)
EPOCHS = 3  # that are timed, after one that is not
RATE = 1e-4
TRAINED = {"every layer": "*", "the head alone": "fc.*"}


def in_yoke(checkpoint: Path, folder: Path, trained: str) -> tuple[float, str]:
    """Images per second, and the plan."""
    options = f"--stream yes --augment flip,resized-crop --optimizer adamw --lr {RATE} --batch {BATCH}"
    options += f" --epochs {EPOCHS + 1} --dtype {'bf16' if HAS_GPU else 'f32'}"
    frozen = [] if trained == "*" else ["--freeze-except", trained]
    report = yoke_train(checkpoint, "--data", folder, *options.split(), *frozen)
    return IMAGES / statistics.median(epoch["seconds"] for epoch in report["epochs"][1:]), report["plan"]["settings"]


def pytorch_training(trained: str, compiled: bool) -> Training:
    model = timm.create_model("resnet50", num_classes=photos.CLASSES).to(DEVICE, memory_format=torch.channels_last)
    if trained != "*":
        model.eval().requires_grad_(False).fc.requires_grad_(True)
    mean, std = (255 * torch.tensor(model.pretrained_cfg[key], device=DEVICE)[:, None, None] for key in ("mean", "std"))

    def loss(images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        with torch.autocast("cuda", torch.bfloat16, enabled=HAS_GPU, cache_enabled=False):
            return torch.nn.functional.cross_entropy(model((images - mean) / std), labels)

    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(parameters, RATE, fused=True, capturable=HAS_GPU)
    return Training(torch.compile(loss, dynamic=False) if compiled else loss, optimizer)


def in_pytorch(folder: Path, trained: str, compiled: bool) -> tuple[float, str]:
    """Images per second, and the DataLoader's setting."""
    training, images = pytorch_training(trained, compiled), AugmentedFolder(folder, SIDE, draft=photos.SIDE)
    workers, prefetch = best_setting(training, images, BATCH)
    epochs = Epochs(training, images, BATCH, workers, prefetch)
    rates = []
    for epoch in range(EPOCHS + 1):
        rates.append(1e6 / epochs())
        print(f"epoch {epoch + 1}/{EPOCHS + 1}: {rates[-1]:,.1f} images/s", flush=True)
    return statistics.median(rates[1:]), f"{workers} workers, prefetch {prefetch}"


def run(compiled: bool) -> None:
    with tempfile.TemporaryDirectory() as name:
        print(f"\nWriting {IMAGES:,} JPEG files, for batches of {BATCH} at {SIDE} pixels", flush=True)
        folder, checkpoint = photos.generate(Path(name) / "photos", IMAGES), Path(name) / "resnet50.safetensors"
        model = timm.create_model("resnet50", num_classes=photos.CLASSES)
        yoke.save(model, (torch.zeros(1, 3, SIDE, SIDE),), checkpoint)

        ours, rows = {}, []
        for title, trained in TRAINED.items():  # first, while PyTorch holds none of the GPU's memory
            print(f"\nYoke trains {title}", flush=True)
            ours[title] = in_yoke(checkpoint, folder, trained)
            print(f"{ours[title][0]:,.1f} images/s", flush=True)
        for title, trained in TRAINED.items():
            print(f"\nPyTorch{', compiled,' if compiled else ''} trains {title}", flush=True)
            (rate, plan), (peer, loader) = ours[title], in_pytorch(folder, trained, compiled)
            rows.append([title, f"{rate:,.1f}", f"{peer:,.1f}", f"{rate / peer:.2f}", plan, loader])
        print_table(["Trained", "Yoke images/s", "PyTorch images/s", "Yoke / PyTorch", "Plan", "DataLoader"], rows)
