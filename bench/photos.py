"""Folders of generated JPEG files that cost as much to decode as photographs do."""

import multiprocessing
import random
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

SIDE, CLASSES, QUALITY = 256, 10, 90
SCENE_SIDE, FILES_PER_SCENE = 512, 250


def scene(label: int, seed: int) -> Image.Image:
    """Clouds with a photograph's 1/f spectrum, cut by sharp edges, and tinted by their class."""
    generator = np.random.default_rng(seed)
    frequency = np.hypot(np.fft.fftfreq(SCENE_SIDE)[:, None], np.fft.rfftfreq(SCENE_SIDE))

    def clouds(slope: float) -> NDArray[np.float64]:
        field = np.fft.irfft2(np.exp(2j * np.pi * generator.random(frequency.shape)) / (frequency + 0.004) ** slope)
        return np.asarray(field / field.std())

    light = 110 + 28 * clouds(1.25) + 40 * (clouds(2.5) > 0)
    hue = 2 * np.pi * label / CLASSES
    planes = [light + 8 * clouds(2) + 25 * np.cos(hue + 2.1 * channel) for channel in range(3)]
    return Image.fromarray(np.stack(planes, axis=2).clip(0, 255).astype(np.uint8))


def write_views(folder: Path, label: int, numbers: range) -> None:
    seed = numbers.start * CLASSES + label
    whole, generator = scene(label, seed), random.Random(seed)
    for number in numbers:
        left, top = generator.randrange(SCENE_SIDE - SIDE), generator.randrange(SCENE_SIDE - SIDE)
        whole.crop((left, top, left + SIDE, top + SIDE)).save(folder / f"{label}/{number:05}.jpg", quality=QUALITY)


def class_folders(folder: Path) -> Iterable[Path]:
    for label in range(CLASSES):
        (folder / str(label)).mkdir(parents=True, exist_ok=True)
        yield folder / str(label)


def generate(folder: Path, count: int) -> Path:
    numbers = range(count // CLASSES)
    jobs = [
        (folder, int(inner.name), numbers[first : first + FILES_PER_SCENE])
        for inner in class_folders(folder)
        for first in numbers[::FILES_PER_SCENE]
    ]
    with multiprocessing.Pool() as pool:
        pool.starmap(write_views, jobs, chunksize=1)
    return folder


def repeated(original: Path, folder: Path, times: int) -> Path:
    """A folder that holds each file that many times, through links to the class folders."""
    for inner in class_folders(folder):
        for copy in range(times):
            (inner / f"copy{copy}").symlink_to(original / inner.name)
    return folder


def thinned(original: Path, folder: Path, stride: int) -> Path:
    for inner in class_folders(folder):
        for file in sorted((original / inner.name).iterdir())[::stride]:
            (inner / file.name).hardlink_to(file)
    return folder
