"""Builds the torch.nn.Sequential that matches a Yoke model file, with the same state dict."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

Json = dict[str, Any]


class Residual(nn.Module):
    def __init__(self, layers: nn.Sequential, shortcut: nn.Sequential) -> None:
        super().__init__()
        self.layers, self.shortcut = layers, shortcut

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(x) + self.shortcut(x)


class Reshape(nn.Module):
    def __init__(self, shape: list[int]) -> None:
        super().__init__()
        self.shape = shape

    def forward(self, x: Tensor) -> Tensor:
        return x.reshape(len(x), *self.shape)


class GlobalAvgPool2d(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.mean((2, 3))


class Recurrent:
    """Turns all steps' outputs into the layer's: the last valid step, or every step with the padding zeroed."""

    return_sequences = False
    lengths: Tensor | None = None

    def finish(self, y: Tensor) -> Tensor:
        if self.lengths is None:
            return y if self.return_sequences else y[:, -1]
        if self.return_sequences:
            return y * (torch.arange(y.shape[1]) < self.lengths[:, None])[:, :, None]
        return y[torch.arange(len(y)), self.lengths - 1]


class Lstm(nn.LSTM, Recurrent):
    def forward(self, x: Tensor) -> Tensor:
        return self.finish(super().forward(x)[0])


class Gru(nn.GRU, Recurrent):
    def forward(self, x: Tensor) -> Tensor:
        return self.finish(super().forward(x)[0])


class GatedScan(nn.Module, Recurrent):
    def forward(self, x: Tensor) -> Tensor:
        a, f, o = x.chunk(3, dim=2)
        forget, cells = torch.sigmoid(f.cumsum(1)), [torch.zeros_like(a[:, 0])]
        for step in range(x.shape[1]):
            cells.append(torch.tanh(a[:, step]) + forget[:, step] * cells[-1])
        return self.finish(torch.tanh(torch.stack(cells[1:], dim=1)) * torch.sigmoid(o.cumsum(1)))


def set_lengths(model: nn.Module, lengths: Tensor | None) -> None:
    """Tells the recurrent layers how many steps of each sequence in the next batches are valid."""
    for module in model.modules():
        if isinstance(module, Recurrent):
            module.lengths = lengths


def make_layer(spec: Json, x: Tensor) -> nn.Module:
    """`x` is a batch of the layer's input."""

    def given(*keys: str) -> Json:
        return {key: spec[key] for key in keys if key in spec}

    makers: dict[str, Callable[[], nn.Module]] = {
        "dense": lambda: nn.Linear(x.shape[-1], spec["units"], **given("bias")),
        "conv2d": lambda: nn.Conv2d(
            x.shape[1], spec["filters"], spec["kernel"], **given("stride", "padding", "dilation", "groups", "bias")
        ),
        "max_pool2d": lambda: nn.MaxPool2d(spec["kernel"], **given("stride", "padding")),
        "avg_pool2d": lambda: nn.AvgPool2d(spec["kernel"], **given("stride", "padding")),
        "global_avg_pool2d": GlobalAvgPool2d,
        "flatten": nn.Flatten,
        "reshape": lambda: Reshape(spec["shape"]),
        "batch_norm": lambda: (nn.BatchNorm2d if x.dim() == 4 else nn.BatchNorm1d)(
            x.shape[1], **given("eps", "momentum")
        ),
        "layer_norm": lambda: nn.LayerNorm(x.shape[-1], **given("eps")),
        "relu": nn.ReLU,
        "leaky_relu": lambda: nn.LeakyReLU(spec.get("slope", 0.01)),
        "sigmoid": nn.Sigmoid,
        "tanh": nn.Tanh,
        "gelu": nn.GELU,
        "softmax": lambda: nn.Softmax(dim=-1),
        "dropout": lambda: nn.Dropout(**given("p")),
        "residual": lambda: Residual(make_layers(spec["layers"], x), make_layers(spec.get("shortcut", []), x)),
        "lstm": lambda: Lstm(x.shape[-1], spec["units"], batch_first=True),
        "gru": lambda: Gru(x.shape[-1], spec["units"], batch_first=True),
        "gated_scan": GatedScan,
    }
    layer = makers[spec["type"]]()
    if isinstance(layer, Recurrent):
        layer.return_sequences = spec.get("return_sequences", False)
    return layer


def make_layers(specs: list[Json], x: Tensor) -> nn.Sequential:
    layers = nn.Sequential()
    for spec in specs:
        layers.append(make_layer(spec, x))
        with torch.no_grad():
            x = layers[-1].eval()(x)
    return layers.train()


def make_model(model_file: Json) -> nn.Sequential:
    return make_layers(model_file["layers"], torch.zeros(1, *(size or 1 for size in model_file["input"])))


def task_of(model_file: Json) -> str:
    default = {"cross_entropy": "classify", "mse": "regress", "bce": "multilabel"}
    return str(model_file.get("task", default[model_file.get("loss", "cross_entropy")]))


def loss_of(model_file: Json, model: nn.Sequential, x: Tensor, targets: Tensor) -> Tensor:
    loss = model_file.get("loss", "cross_entropy")
    if loss == "cross_entropy":
        logits = model[:-1](x) if isinstance(model[-1], nn.Softmax) else model(x)
        return nn.functional.cross_entropy(logits, targets)
    y = model(x)
    if task_of(model_file) == "classify":
        targets = (targets[:, None] == torch.arange(y.shape[1], device=y.device)).to(y.dtype)
    return (nn.functional.mse_loss if loss == "mse" else nn.functional.binary_cross_entropy_with_logits)(y, targets)
