"""Fashion-MNIST from the folder that Yoke's own programs read it from."""

import gzip
import os
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

FOLDER = Path(os.environ.get("YOKE_FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))


def read(split: str) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """The images and labels of "train" or "t10k"."""

    def values(name: str, header: int) -> NDArray[np.uint8]:
        return np.frombuffer(gzip.decompress((FOLDER / f"{split}-{name}-ubyte.gz").read_bytes())[header:], np.uint8)

    return values("images-idx3", 16).reshape(-1, 28, 28), values("labels-idx1", 8)
