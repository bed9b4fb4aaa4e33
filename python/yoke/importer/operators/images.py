"""Convolutions, pools and resizing. Signals are images of one row."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from yoke.importer import primitives as p
from yoke.importer.operators.table import RULES, imports
from yoke.importer.value import Constant, Unsupported, Value, emit

Sizes = Sequence[int]


def _on_images(x: Value, axes: int, apply: Callable[[Value], Value]) -> Value:
    """Applies a function of [images, channels, height, width] to `x`, which has that many spatial `axes`."""
    if axes > 2:
        raise Unsupported("in three dimensions")
    images = p.reshape(x, (-1, x.shape[-axes - 1], *[1] * (2 - axes), *x.shape[-axes:]))
    y = apply(p.within_sample(images, 1, 2, 3))
    return p.reshape(y, (*x.shape[: -axes - 1], y.shape[1], *y.shape[-axes:]))


def _pair(sizes: Sizes, axes: int, neutral: int) -> tuple[int, int]:
    return (sizes[0], sizes[-1]) if axes == 2 else (neutral, sizes[0])


def _shape_after(function: Callable[..., Tensor], *arguments: Any) -> Sizes:
    return tuple(
        function(*(torch.empty(a.shape, device="meta") if isinstance(a, Value) else a for a in arguments)).shape
    )


@imports("convolution")
def convolution(
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Sizes,
    padding: Sizes | str,
    dilation: Sizes,
    transposed: bool,
    output_padding: Sizes,
    groups: int,
) -> Value:
    axes = weight.rank - 2
    strides, dilations = _pair(stride, axes, 1), _pair(dilation, axes, 1)

    def apply(images: Value) -> Value:
        filters = p.as_weight(p.unsqueeze(weight, 2) if axes == 1 else weight)
        if isinstance(padding, str):
            totals = [d * (k - 1) * (padding == "same") for d, k in zip(dilations, filters.shape[2:], strict=True)]
            images = p.pad(p.pad(images, 2, 0, totals[0] % 2), 3, 0, totals[1] % 2)
            margins = totals[0] // 2, totals[1] // 2
        else:
            margins = _pair(padding, axes, 0)
        added = _pair(output_padding, axes, 0)
        if any(extra >= step for extra, step in zip(added, strides, strict=True)):
            raise Unsupported("with an output_padding of its stride or more")
        shape = _shape_after(
            torch.convolution, images, filters, None, strides, margins, dilations, transposed, added, groups
        )
        arguments = images, filters, bias and p.as_weight(bias), strides, margins, dilations, groups
        if transposed:
            return emit("conv_transpose2d", *arguments, added, shape=shape, place=images.place)
        return emit("conv2d", *arguments, shape=shape, place=images.place)

    return _on_images(x, axes, apply)


@imports("conv1d", "conv2d")
def plain_convolution(
    x: Value, weight: Value, bias: Value | None, stride: Sizes, padding: Sizes | str, dilation: Sizes, groups: int
) -> Value:
    return convolution(x, weight, bias, stride, padding, dilation, False, [0], groups)


@imports("conv_transpose1d", "conv_transpose2d")
def transposed_convolution(
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Sizes,
    padding: Sizes,
    added: Sizes,
    groups: int,
    dilation: Sizes,
) -> Value:
    return convolution(x, weight, bias, stride, padding, dilation, True, added, groups)


def _pool(kind: str, images: Value, window: tuple[Sizes, Sizes, Sizes], shape: Sizes, fill: float) -> Value:
    """Pads the ends as far as the windows of `shape` reach, which with ceil_mode is further than the padding."""
    kernel, stride, padding = window
    for axis, k, s, margin in zip((2, 3), kernel, stride, padding, strict=True):
        images = p.pad(images, axis, 0, max((shape[axis] - 1) * s + k - 2 * margin - images.shape[axis], 0), fill)
    return emit(kind, images, kernel, stride, padding, shape=shape, place=images.place)


def max_pool(
    axes: int, x: Value, kernel: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes, ceil_mode: bool
) -> Value:
    if max(dilation) > 1:
        raise Unsupported("with a dilation")
    window = _pair(kernel, axes, 1), _pair(stride or kernel, axes, 1), _pair(padding, axes, 0)

    def apply(images: Value) -> Value:
        shape = _shape_after(functional.max_pool2d, images, *window, 1, ceil_mode)
        return _pool("max_pool2d", images, window, shape, -math.inf)

    return _on_images(x, axes, apply)


def avg_pool(axes: int, x: Value, kernel: Sizes, stride: Sizes, padding: Sizes, *options: Any) -> Value:
    window = _pair(kernel, axes, 1), _pair(stride or kernel, axes, 1), _pair(padding, axes, 0)

    def apply(images: Value) -> Value:
        # Yoke divides by the kernel's size. PyTorch's divisors show in what it makes of ones.
        ones = torch.ones(1, *images.shape[2:], dtype=torch.float64)
        counts = functional.avg_pool2d(ones, *window, options[0], divisor_override=1)
        factors = functional.avg_pool2d(ones, *window, *options) * math.prod(window[0]) / counts
        y = _pool("avg_pool2d", images, window, (*images.shape[:2], *factors.shape[1:]), 0)
        return y if torch.allclose(factors, ones[0, 0, 0], rtol=1e-12, atol=0) else y * Constant(factors)

    return _on_images(x, axes, apply)


def adaptive_avg_pool(axes: int, x: Value, size: Sizes) -> Value:
    sizes = _pair(size, axes, 1)
    return _on_images(
        x, axes, lambda y: emit("adaptive_avg_pool2d", y, sizes, shape=(*y.shape[:2], *sizes), place=y.place)
    )


def adaptive_max_pool(axes: int, x: Value, size: Sizes) -> tuple[Value]:
    """Without the positions, which are the operator's second result."""
    sizes = _pair(size, axes, 1)

    def apply(images: Value) -> Value:
        planes = p.reshape(images, (-1, *images.shape[2:]))
        y = emit("adaptive_max_pool2d", planes, sizes, shape=(planes.shape[0], *sizes), place=planes.place)
        return p.reshape(y, (*images.shape[:2], *sizes))

    return (_on_images(x, axes, apply),)


for _rule in (max_pool, avg_pool, adaptive_avg_pool, adaptive_max_pool):
    RULES.update({f"{_rule.__name__}{axes}d": functools.partial(_rule, axes) for axes in (1, 2)})


def _is_yokes(mode: str, weights: Tensor) -> bool:
    """Whether Yoke's own resize in that mode has this matrix."""
    identity = torch.eye(len(weights), dtype=torch.float64)[None, :, None]
    ours = functional.interpolate(identity, (1, weights.shape[1]), mode=mode)[0, :, 0]
    return bool(torch.allclose(ours, weights, rtol=0, atol=1e-12))


def resize(name: str, axes: int, x: Value, *options: Any) -> Value:
    """Every resize is a matrix for each axis, which the operator itself gives for an identity."""
    operator = getattr(torch.ops.aten, name).vec

    def matrix(axis: int) -> Tensor:
        # Along the last axis, since PyTorch's antialiasing goes wrong on a column. The other keeps its size of 1.
        extent = x.shape[axis]
        identity = torch.eye(extent, dtype=torch.float64).reshape(1, extent, *[1] * (axes - 1), extent)
        own = [[type(o[0])(1)] * (axes - 1) + [o[axis]] if isinstance(o, list) else o for o in options]
        return operator(identity, *own).reshape(extent, -1)

    matrices = [matrix(axis) for axis in range(-axes, 0)]
    sizes = _pair([weights.shape[1] for weights in matrices], axes, 1)
    mode = next(
        (mode for mode in ("nearest", "bilinear") if all(_is_yokes(mode, weights) for weights in matrices)), None
    )
    if mode:
        return _on_images(
            x, axes, lambda y: emit("interpolate", y, sizes, mode, shape=(*y.shape[:2], *sizes), place=y.place)
        )
    for axis, weights in zip(range(-axes, 0), matrices, strict=True):
        x = p.move_axis(p.matmul(p.move_axis(x, axis, -1), Constant(weights)), -1, axis)
    return x


for _name in (
    *("upsample_nearest1d", "upsample_nearest2d", "_upsample_nearest_exact1d", "_upsample_nearest_exact2d"),
    *(
        "upsample_linear1d",
        "upsample_bilinear2d",
        "upsample_bicubic2d",
        "_upsample_bilinear2d_aa",
        "_upsample_bicubic2d_aa",
    ),
):
    RULES[f"{_name}.vec"] = functools.partial(resize, _name, 1 if "1d" in _name else 2)
