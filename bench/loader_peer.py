"""An epoch over an image folder in PyTorch: Pillow in a DataLoader's workers, and on a GPU the step as a CUDA graph."""

import os
import random
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from timing import HAS_GPU
from torch_peer import Step, captured

DEVICE = "cuda" if HAS_GPU else "cpu"


class Folder(torch.utils.data.Dataset):
    """Bytes, channels last. libjpeg shrinks each file as it decodes it, to no less than `draft` pixels a side."""

    def __init__(self, folder: Path, side: int, draft: int) -> None:
        self.files = [(str(file), int(file.parent.name)) for file in sorted(folder.glob("*/*.jpg"))]
        self.side, self.draft = side, draft

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> tuple[NDArray[np.uint8], int]:
        file, label = self.files[index]
        with Image.open(file, formats=["JPEG"]) as image:
            image.draft("RGB", (self.draft, self.draft))
            fits = image.size == (self.side, self.side)
            return np.array(image if fits else image.resize((self.side, self.side), Image.Resampling.BILINEAR)), label


class AugmentedFolder(Folder):
    """A random resized crop in one bilinear pass, and a flip."""

    def __getitem__(self, index: int) -> tuple[NDArray[np.uint8], int]:
        file, label = self.files[index]
        with Image.open(file, formats=["JPEG"]) as image:
            area, ratio = random.uniform(0.08, 1) * image.width * image.height, (4 / 3) ** random.uniform(-1, 1)
            width, height = min((area * ratio) ** 0.5, image.width), min((area / ratio) ** 0.5, image.height)
            left, top = random.randint(0, int(image.width - width)), random.randint(0, int(image.height - height))
            box = (left, top, left + int(width), top + int(height))
            crop = image.resize((self.side, self.side), Image.Resampling.BILINEAR, box)
        return np.array(crop.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if random.getrandbits(1) else crop), label


class Training:
    """`loss` takes a batch of bytes, with their channels first, and its labels."""

    def __init__(
        self, loss: Callable[[torch.Tensor, torch.Tensor], torch.Tensor], optimizer: torch.optim.Optimizer
    ) -> None:
        torch.backends.cudnn.benchmark = True
        self.loss, self.optimizer = loss, optimizer
        self.steps: dict[int, tuple[torch.Tensor, torch.Tensor, Step]] = {}

    def step_on(self, x: torch.Tensor, y: torch.Tensor) -> Step:
        def step() -> None:
            self.optimizer.zero_grad()
            self.loss(x.permute(0, 3, 1, 2), y).backward()
            self.optimizer.step()

        return captured(step) if HAS_GPU else step

    def __call__(self, images: torch.Tensor, labels: torch.Tensor) -> None:
        if len(labels) not in self.steps:
            x, y = images.to(DEVICE, copy=True), labels.to(DEVICE, copy=True)
            self.steps[len(labels)] = x, y, self.step_on(x, y)
        x, y, step = self.steps[len(labels)]
        x.copy_(images, non_blocking=True)
        y.copy_(labels, non_blocking=True)
        step()


class Epochs:
    """A timer of whole epochs, in microseconds per image. Within an epoch, workers would run ahead between timings."""

    def __init__(self, training: Training, images: Folder, batch: int, workers: int, prefetch: int) -> None:
        self.training, self.count = training, len(images)
        self.loader = torch.utils.data.DataLoader(
            images,
            batch,
            shuffle=True,
            num_workers=workers,
            prefetch_factor=prefetch,
            persistent_workers=True,
            pin_memory=HAS_GPU,
            in_order=False,
        )
        for size in {batch, self.count % batch} - {0}:  # a graph cannot be captured while a loader pins memory
            training(torch.zeros(size, images.side, images.side, 3, dtype=torch.uint8), torch.zeros(size).long())

    def __call__(self, _seconds: float = 0) -> float:
        start = time.perf_counter()
        for images, labels in self.loader:
            self.training(images, labels)
        if HAS_GPU:
            torch.cuda.synchronize()
        return (time.perf_counter() - start) / self.count * 1e6


def best_setting(training: Training, images: Folder, batch: int) -> tuple[int, int]:
    """The fastest of some DataLoaders' workers and prefetch factors."""
    warnings.filterwarnings("ignore", "This DataLoader will create")
    cores = len(os.sched_getaffinity(0))

    def second_epoch(setting: tuple[int, int]) -> float:
        epochs = Epochs(training, images, batch, *setting)
        microseconds = min(epochs(), epochs())
        print(f"PyTorch, {setting[0]} workers, prefetch {setting[1]}: {1e6 / microseconds:,.1f} images/s", flush=True)
        return microseconds

    return min([(cores * 3 // 4 or 1, 2), (cores, 2), (cores * 5 // 4, 4)], key=second_epoch)
