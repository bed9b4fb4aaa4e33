"""What Yoke is compared with its peers on, and its bars: the least ratio of the fastest peer's time to Yoke's."""

import json
from typing import Any, NamedTuple

from model_files import model_path


class Workload(NamedTuple):
    model: str
    batch: int
    gpu_bar: float
    cpu_bar: float | None  # None where the CPU would only repeat another row
    gpu_dtype: str = "tf32"
    stored: str = "f32"

    def __str__(self) -> str:
        return f"{self.model} {self.batch}" + (" bf16" if self.gpu_dtype == "bf16" else "")

    def model_file(self) -> dict[str, Any]:
        return dict(json.loads(model_path(self.model).read_text()))

    def neighbour(self, model: str, batch: int) -> "Workload":
        """Another shape of the same family, which may fall 30% short of this one's bars."""
        return self._replace(
            model=model, batch=batch, gpu_bar=0.7 * self.gpu_bar, cpu_bar=self.cpu_bar and 0.7 * self.cpu_bar
        )


BASIC_CNN = Workload("basic_cnn", 10, 2, 10)
MLP = Workload("mlp", 1, 1.2, 3)
SMALL_TWO_CONV = Workload("two_conv", 20, 1.1, 2)
TWO_CONV = Workload("two_conv", 256, 1, 2)
LSTM = Workload("lstm", 64, 1, 2)
BIG_IMAGE = Workload("big_image", 64, 4, 8, stored="u8")
RESNET9 = Workload("resnet9", 256, 1, 1.3)

WORKLOADS = [
    *(BASIC_CNN, MLP, SMALL_TWO_CONV, TWO_CONV, LSTM, BIG_IMAGE, RESNET9),
    RESNET9._replace(gpu_dtype="bf16", cpu_bar=None),
]
NEIGHBOURS = [
    BASIC_CNN.neighbour("basic_cnn_wide", 16),
    MLP.neighbour("mlp_wide", 2),
    SMALL_TWO_CONV.neighbour("two_conv_rgb", 32),
    TWO_CONV.neighbour("two_conv_rgb", 192),
    LSTM.neighbour("lstm_long", 48),
    BIG_IMAGE.neighbour("big_image_wide", 32),
    RESNET9.neighbour("resnet9_rgb", 128),
]
