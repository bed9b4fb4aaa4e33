"""Builds the torch.nn.Sequential, or graph of layers, that matches a Yoke model file, with the same state dict."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

Json = dict[str, Any]


class Graph(nn.Sequential):
    """Layers that have names, each reading the inputs and earlier layers that `sources` gives for it."""

    def __init__(self, inputs: list[str]) -> None:
        super().__init__()
        self.inputs = inputs
        self.sources: dict[str, list[str]] = {}

    def add(self, name: str, layer: nn.Module, sources: list[str]) -> None:
        self._modules[name] = layer  # add_module refuses some names that a model file may have
        self.sources[name] = sources

    def forward(self, *inputs: Tensor, without_last: bool = False) -> Tensor:
        values = dict(zip(self.inputs, inputs, strict=True))
        for name, sources in list(self.sources.items())[: -1 if without_last else None]:
            values[name] = self._modules[name](*(values[source] for source in sources))
        return list(values.values())[-1]


class Join(nn.Module):
    """Combines samples, broadcasting them as NumPy does."""

    def __init__(self, combine: Callable[[Tensor, Tensor], Tensor]) -> None:
        super().__init__()
        self.combine = combine

    def forward(self, *inputs: Tensor) -> Tensor:
        rank = max(x.dim() for x in inputs)
        return functools.reduce(
            self.combine, (x.reshape(len(x), *[1] * (rank - x.dim()), *x.shape[1:]) for x in inputs)
        )


class Concat(nn.Module):
    def __init__(self, axis: int = 0) -> None:
        super().__init__()
        self.dim = axis if axis < 0 else axis + 1

    def forward(self, *inputs: Tensor) -> Tensor:
        return torch.cat(inputs, self.dim)


class SwapAxes(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.transpose(-2, -1)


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


class Embedding(nn.Embedding):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward((x[..., 0] if x.dim() == 3 and x.shape[2] == 1 else x).long())


class PositionEmbedding(nn.Embedding):
    def forward(self, x: Tensor) -> Tensor:
        return x + self.weight[: x.shape[1]]


class Attention(nn.Module):
    lengths: Tensor | None = None

    def __init__(self, spec: Json, features: int, memory_features: int) -> None:
        super().__init__()
        self.spec, self.size, bias = spec, features // spec["heads"], spec.get("bias", True)
        shared = self.size * (spec.get("key_heads") or spec["heads"])
        self.query, self.output = nn.Linear(features, features, bias), nn.Linear(features, features, bias)
        self.key, self.value = nn.Linear(memory_features, shared, bias), nn.Linear(memory_features, shared, bias)

    def turned(self, x: Tensor) -> Tensor:
        if not self.spec.get("rotary"):
            return x
        steps, pairs = (torch.arange(n, dtype=x.dtype, device=x.device) for n in (x.shape[2], self.size // 2))
        angles = steps[:, None] * self.spec["rotary"] ** (-pairs / len(pairs))
        a, b = x.chunk(2, -1)
        return torch.cat([a * angles.cos() - b * angles.sin(), b * angles.cos() + a * angles.sin()], -1)

    def forward(self, *inputs: Tensor) -> Tensor:
        projected = self.query(inputs[0]), self.key(inputs[-1]), self.value(inputs[-1])
        q, k, v = (x.unflatten(2, (-1, self.size)).transpose(1, 2) for x in projected)
        seen = torch.ones(q.shape[2], k.shape[2], dtype=torch.bool, device=q.device)
        seen = seen.tril() if self.spec.get("causal") else seen
        if self.lengths is not None:
            seen = seen & (torch.arange(k.shape[2]) < self.lengths[:, None, None, None])
        dropout = self.spec.get("dropout", 0) * self.training
        y = nn.functional.scaled_dot_product_attention(
            self.turned(q), self.turned(k), v, seen, dropout, enable_gqa=True
        )
        return self.output(y.transpose(1, 2).flatten(2))


def set_lengths(model: nn.Module, lengths: Tensor | None) -> None:
    """Tells recurrence and attention how many steps of each sequence in the next batches are valid."""
    for module in model.modules():
        if isinstance(module, Recurrent | Attention):
            module.lengths = lengths


def make_layer(spec: Json, x: Tensor, *others: Tensor) -> nn.Module:
    """Takes a batch of each of the layer's inputs."""

    def given(*keys: str) -> Json:
        return {key: spec[key] for key in keys if key in spec}

    def convolution(kind: type[nn.Module]) -> nn.Module:
        options = given("stride", "padding", "output_padding", "dilation", "groups", "bias")
        return kind(x.shape[1], spec["filters"], spec["kernel"], **options)

    def upsample() -> nn.Module:
        scale = spec.get("scale", 2)
        return nn.Upsample(scale_factor=tuple(scale) if isinstance(scale, list) else scale, **given("mode"))

    makers: dict[str, Callable[[], nn.Module]] = {
        "dense": lambda: nn.Linear(x.shape[-1], spec["units"], **given("bias")),
        "conv1d": lambda: convolution(nn.Conv1d),
        "conv2d": lambda: convolution(nn.Conv2d),
        "conv_transpose2d": lambda: convolution(nn.ConvTranspose2d),
        "max_pool2d": lambda: nn.MaxPool2d(spec["kernel"], **given("stride", "padding")),
        "avg_pool2d": lambda: nn.AvgPool2d(spec["kernel"], **given("stride", "padding")),
        "global_avg_pool2d": GlobalAvgPool2d,
        "adaptive_avg_pool2d": lambda: nn.AdaptiveAvgPool2d(spec["size"]),
        "adaptive_max_pool2d": lambda: nn.AdaptiveMaxPool2d(spec["size"]),
        "upsample": upsample,
        "flatten": nn.Flatten,
        "swap_axes": SwapAxes,
        "reshape": lambda: Reshape(spec["shape"]),
        "batch_norm": lambda: (nn.BatchNorm2d if x.dim() == 4 else nn.BatchNorm1d)(
            x.shape[1], **given("eps", "momentum")
        ),
        "batch_norm1d": lambda: nn.BatchNorm1d(x.shape[1], **given("eps", "momentum")),
        "layer_norm": lambda: nn.LayerNorm(x.shape[-1], **given("eps")),
        "rms_norm": lambda: nn.RMSNorm(x.shape[-1], spec.get("eps", torch.finfo(torch.float32).eps)),
        "group_norm": lambda: nn.GroupNorm(spec["groups"], x.shape[1], **given("eps")),
        "relu": nn.ReLU,
        "leaky_relu": lambda: nn.LeakyReLU(spec.get("slope", 0.01)),
        "sigmoid": nn.Sigmoid,
        "tanh": nn.Tanh,
        "gelu": nn.GELU,
        "gelu_tanh": lambda: nn.GELU(approximate="tanh"),
        "silu": nn.SiLU,
        "softmax": lambda: nn.Softmax(dim=-1),
        "dropout": lambda: nn.Dropout(**given("p")),
        "add": lambda: Join(torch.add),
        "mul": lambda: Join(torch.mul),
        "concat": lambda: Concat(**given("axis")),
        "residual": lambda: Residual(*(make_layers(spec.get(key, []), {"input": x}) for key in ("layers", "shortcut"))),
        "embedding": lambda: Embedding(spec["tokens"], spec["features"]),
        "position_embedding": lambda: PositionEmbedding(spec["steps"], x.shape[-1]),
        "attention": lambda: Attention(spec, x.shape[-1], (x, *others)[-1].shape[-1]),
        "lstm": lambda: Lstm(x.shape[-1], spec["units"], batch_first=True),
        "gru": lambda: Gru(x.shape[-1], spec["units"], batch_first=True),
        "gated_scan": GatedScan,
    }
    layer = makers[spec["type"]]()
    if isinstance(layer, Recurrent):
        layer.return_sequences = spec.get("return_sequences", False)
    return layer


def make_layers(specs: list[Json], inputs: dict[str, Tensor]) -> nn.Sequential:
    graph, values, previous = Graph(list(inputs)), dict(inputs), next(iter(inputs))
    for position, spec in enumerate(specs):
        name, sources = spec.get("name", str(position)), spec.get("from", previous)
        sources = [sources] if isinstance(sources, str) else sources
        layer = make_layer(spec, *(values[source] for source in sources))
        with torch.no_grad():
            values[name] = layer.eval()(*(values[source] for source in sources))
        graph.add(name, layer, sources)
        previous = name
    is_chain = not any("name" in spec or "from" in spec for spec in specs)
    return (nn.Sequential(*graph) if is_chain else graph).train()


def input_shapes(model_file: Json) -> dict[str, list[int | None]]:
    return dict(model_file.get("inputs") or {"input": model_file["input"]})


def make_model(model_file: Json) -> nn.Sequential:
    """The model takes a batch for each input, in the file's order."""
    shapes = input_shapes(model_file).items()
    inputs = {name: torch.zeros(1, *(max(size or 1, 1) for size in shape)) for name, shape in shapes}
    return make_layers(model_file["layers"], inputs)


def task_of(model_file: Json) -> str:
    default = {"cross_entropy": "classify", "mse": "regress", "bce": "multilabel"}
    return str(model_file.get("task", default[model_file.get("loss", "cross_entropy")]))


def class_axis(y: Tensor) -> int:
    """An image's classes are its channels, and any other output's lie along its last axis."""
    return 1 if y.dim() == 4 and y.shape[1:3] != (1, 1) else y.dim() - 1


def loss_of(model_file: Json, model: nn.Sequential, x: Tensor | Sequence[Tensor], targets: Tensor) -> Tensor:
    loss, inputs = model_file.get("loss", "cross_entropy"), [x] if isinstance(x, Tensor) else x
    if loss == "cross_entropy" and isinstance(model[-1], nn.Softmax):
        y = model(*inputs, without_last=True) if isinstance(model, Graph) else model[:-1](*inputs)
        y = y if class_axis(y) == y.dim() - 1 else model[-1](y)
    else:
        y = model(*inputs)
    if loss == "cross_entropy":
        return nn.functional.cross_entropy(y.movedim(class_axis(y), 1) if y.dim() > 2 else y, targets)
    if task_of(model_file) == "classify":
        axis = class_axis(y)
        targets = (targets[..., None] == torch.arange(y.shape[axis], device=y.device)).to(y.dtype).movedim(-1, axis)
    return (nn.functional.mse_loss if loss == "mse" else nn.functional.binary_cross_entropy_with_logits)(y, targets)
