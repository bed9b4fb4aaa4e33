"""The extension module, from python/bindings.cpp. Its tensors are contiguous and on the CPU."""

import enum
import os

from torch import Tensor

class Rule(enum.Enum):
    sgd = 0
    momentum = 1
    adagrad = 2
    adam = 3

class Group:
    def __init__(
        self,
        lr: float,
        momentum: float,
        betas: tuple[float, float],
        eps: float,
        weight_decay: float,
        dampening: float,
        lr_decay: float,
        decoupled: bool,
        nesterov: bool,
        maximize: bool,
    ) -> None: ...

class Score:
    def loss(self) -> float: ...

class Training:
    """training/module_training.hpp. `trained` gives the rule and the group of each parameter that is trained."""

    def __init__(
        self, tensors: str, dtype: str, trained: dict[str, tuple[Rule, int]], clip_norm: float | None
    ) -> None: ...
    def plan(self, listing: str, inputs: list[Tensor], per_sample: int, batch: int, seed: int, /) -> int:
        """The first `per_sample` inputs have the samples first. Returns the plan's number."""
    def forget(self, plan: int, /) -> None: ...
    def describe(self, plan: int, /) -> tuple[str, list[int], str]:
        """Its grain, its shards, and the variables that repeat it."""
    def submit(self, plan: int, inputs: list[Tensor], per_sample: int, groups: list[Group], /) -> Score: ...
    def wait(self) -> None: ...
    def close(self) -> None: ...
    def write(self, name: str, values: Tensor, /) -> None: ...
    def read(self, name: str, into: Tensor, /) -> None: ...
    def updates(self, name: str, /) -> int: ...
    def set_updates(self, name: str, count: int, /) -> None: ...
    def counts(self) -> dict[str, int]:
        """The tasks on "cpu" and on "cuda", and the "bytes_moved" for them."""

def checksum(tensor: Tensor, /) -> int: ...
def save(file: str | os.PathLike[str], model_file: str, tensors: dict[str, Tensor], dtype: str, /) -> None: ...
def load_weights(file: str | os.PathLike[str], /) -> tuple[dict[str, Tensor], dict[str, str]]:
    """The tensors, and the further names of those that are tied."""
