"""Checkpoints that the command and C++ open without Python."""

import inspect
import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from yoke import _core
from yoke.errors import InputError, UnsupportedError
from yoke.importer import import_model
from yoke.tensors import ModuleTensors, on_host


def _timm_preprocessing(model: nn.Module, example: Tensor) -> dict[str, Any] | None:
    config = getattr(model, "pretrained_cfg", None)
    if not isinstance(config, Mapping) or "mean" not in config or example.dim() != 4:
        return None
    mode, interpolation = config.get("crop_mode", "center"), config.get("interpolation", "bicubic")
    if mode not in ("center", "squash") or len(config["mean"]) != example.shape[1]:
        raise UnsupportedError(
            f"timm's preprocessing for this model has crop mode '{mode}' and {len(config['mean'])} channels, which "
            f"Yoke cannot apply to images of {example.shape[1]}; pass `preprocess`"
        )
    return {
        "resize": "crop" if mode == "center" else "stretch",
        "interpolation": interpolation,
        "crop_fraction": config.get("crop_pct") or 0.875,
        "mean": list(config["mean"]),
        "std": list(config["std"]),
    }


def _listed_inputs(model: nn.Module, examples: Sequence[Tensor]) -> dict[str, Any]:
    shapes = [list(example.shape[1:]) or [1] for example in examples]
    if len(shapes) == 1:
        return {"input": shapes[0]}
    names = list(inspect.signature(model.forward).parameters)[: len(shapes)]
    if len(names) < len(shapes):
        names = [f"input{number}" for number in range(len(shapes))]
    return {"inputs": dict(zip(names, shapes, strict=True))}


def save(
    model: nn.Module,
    example_inputs: tuple[Tensor, ...],
    path: str | os.PathLike[str],
    classes: Sequence[str] | None = None,
    preprocess: Mapping[str, Any] | None = None,
    loss: str | None = None,
) -> None:
    """Writes the model's weights and its forward pass, for training and for evaluation and for any batch size.

    `example_inputs` are the model's arguments, with the samples first. `classes` names its outputs. `preprocess` is a
    model file's object of that name, and for a timm model by default its own. `loss` says what the outputs mean:
    "cross_entropy", "bce" or "mse". By default it is "mse" for a single output, and otherwise "cross_entropy".
    """
    if not isinstance(example_inputs, tuple | list) or not example_inputs:
        raise InputError("example_inputs must be a tuple of the model's arguments, such as (images,)")
    examples = [torch.as_tensor(example) for example in example_inputs]
    if any(example.dim() == 0 or example.numel() == 0 for example in examples):
        raise InputError("each of the example_inputs needs the samples on its first axis, and at least one")
    model.state_dict()  # which makes an open Trainer sync
    tensors = ModuleTensors(model)
    dtype = tensors.precision()
    real = torch.float64 if dtype == "f64" else torch.float32

    graph: dict[str, Any] = {"tensors": tensors.listed(), "tied": tensors.tied}
    modes = {module: module.training for module in model.modules()}
    try:
        for name, trains in (("training", True), ("evaluation", False)):
            imported = import_model(model.train(trains), tensors, examples, real)
            graph[name] = imported.forward_pass
    finally:
        for module, mode in modes.items():
            module.training = mode
    if imported.written:
        raise UnsupportedError(
            f"the model changes {min(imported.written)} in evaluation, where a saved one changes nothing"
        )
    if imported.mixes_samples:
        raise UnsupportedError(
            "in evaluation a sample's output depends on the other samples, which predictions batch freely"
        )
    if imported.head is not None:
        graph["head"] = imported.head

    outputs = imported.output_shape[0 if len(imported.output_shape) == 3 else -1]
    model_file = {**_listed_inputs(model, examples), "graph": graph}
    model_file["loss"] = loss or ("cross_entropy" if outputs > 1 else "mse")
    if classes is not None:
        model_file["classes"] = list(classes)
    if preprocess is None:
        is_counted = not any(example.is_floating_point() for example in examples)
        preprocess = {"scale": "none"} if is_counted else _timm_preprocessing(model, examples[0])
    if preprocess:
        model_file["preprocess"] = dict(preprocess)
    _core.save(path, json.dumps(model_file), {name: on_host(t, real) for name, t in tensors.by_name.items()}, dtype)


def load_weights(path: str | os.PathLike[str]) -> dict[str, Tensor]:
    """A checkpoint's weights and buffers under the module's own names, for `load_state_dict`."""
    tensors, tied = _core.load_weights(path)
    return tensors | {name: tensors[first] for name, first in tied.items() if first in tensors}
