"""Trains PyTorch modules on CPU cores and CUDA GPUs together."""

import importlib
from typing import TYPE_CHECKING, Any

from yoke.errors import Error, InputError, UnsupportedError

if TYPE_CHECKING:
    from yoke.checkpoints import load_weights, save
    from yoke.trainer import Loss, Trainer

__all__ = ["Error", "InputError", "Loss", "Trainer", "UnsupportedError", "load_weights", "save"]

_MODULES = {"Loss": "trainer", "Trainer": "trainer", "load_weights": "checkpoints", "save": "checkpoints"}


def __getattr__(name: str) -> Any:
    # Importing PyTorch takes seconds, which the command must not pay.
    if name not in _MODULES:
        raise AttributeError(f"module 'yoke' has no attribute '{name}'")
    # It comes first, so that the library shares the cuDNN, cuBLAS and OpenMP that PyTorch was built with.
    importlib.import_module("torch")
    return getattr(importlib.import_module(f"yoke.{_MODULES[name]}"), name)
