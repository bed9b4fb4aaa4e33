"""Products, norms, attention and recurrences, which stay whole because Yoke has kernels for them."""

import math
from collections.abc import Sequence

import torch

from yoke.importer import idioms
from yoke.importer import primitives as p
from yoke.importer.listing import Listing
from yoke.importer.operators.random import dropout
from yoke.importer.operators.reductions import variance
from yoke.importer.operators.table import RULES, imports
from yoke.importer.operators.views import flip, select, transpose
from yoke.importer.value import (
    Constant,
    Kind,
    MixesSamples,
    Place,
    Unsupported,
    Value,
    aligned,
    apply,
    batch_size,
    emit,
    emit_like,
    filled,
    where,
)

imports("matmul", "mm", "bmm", "mv", "dot")(p.matmul)


@imports("linear")
def linear(x: Value, weight: Value, bias: Value | None) -> Value:
    if weight.rank != 2 or weight.place or (bias is not None and (bias.place or bias.shape != weight.shape[:1])):
        y = p.matmul(x, transpose(weight, 0, -1))
        return y if bias is None else y + bias
    x, shape = p.within_sample(x, -1), (*x.shape[:-1], weight.shape[0])
    return emit("linear", x, p.as_weight(weight), bias and p.as_weight(bias), shape=shape, place=x.place)


@imports("addmm", "baddbmm")
def add_product(bias: Value, a: Value, b: Value, beta: float = 1, alpha: float = 1) -> Value:
    if beta == alpha == 1 and b.rank == 2:
        return linear(a, transpose(b, 0, 1), bias)
    return p.matmul(a, b) * alpha + bias * beta if beta != 0 else p.matmul(a, b) * alpha


def _affine(shape: Sequence[int], weight: Value | None, bias: Value | None) -> list[Value]:
    pairs = zip((weight, bias), (1, 0), strict=True)
    return [p.reshape(p.as_weight(x), [-1]) if x else filled([math.prod(shape)], otherwise) for x, otherwise in pairs]


@imports("layer_norm")
def layer_norm(x: Value, shape: Sequence[int], weight: Value | None, bias: Value | None, eps: float, _: bool) -> Value:
    rows = p.within_sample(p.reshape(x, (*x.shape[: -len(shape)], -1)), -1)
    return p.reshape(emit_like("layer_norm", rows, *_affine(shape, weight, bias), max(eps, 1e-30)), x.shape)


@imports("rms_norm")
def rms_norm(x: Value, shape: Sequence[int], weight: Value | None, eps: float | None) -> Value:
    eps = torch.finfo(Listing.current.get().dtype).eps if eps is None else eps
    rows = p.within_sample(p.reshape(x, (*x.shape[: -len(shape)], -1)), -1)
    return p.reshape(emit_like("rms_norm", rows, _affine(shape, weight, None)[0], max(eps, 1e-30)), x.shape)


@imports("group_norm")
def group_norm(x: Value, groups: int, weight: Value | None, bias: Value | None, eps: float, _: bool) -> Value:
    grouped = p.reshape(x, (x.shape[0], groups, x.shape[1] // groups, -1))
    y = (grouped - p.reduce("mean", grouped, (2, 3), True)) * apply("rsqrt", variance(grouped, (2, 3), 0, True) + eps)
    y = y * p.reshape(weight, (groups, -1, 1)) if weight else y
    return p.reshape(y + p.reshape(bias, (groups, -1, 1)) if bias else y, x.shape)


@imports("instance_norm")
def instance_norm(
    x: Value,
    weight: Value | None,
    bias: Value | None,
    mean: Value | None,
    var: Value | None,
    training: bool,
    momentum: float,
    eps: float,
    cudnn: bool,
) -> Value:
    if not training:
        return batch_norm(x, weight, bias, mean, var, training, momentum, eps, cudnn)
    if mean:
        raise Unsupported("with track_running_stats")
    return group_norm(x, x.shape[1], weight, bias, eps, cudnn)


@imports("batch_norm")
def batch_norm(
    x: Value,
    weight: Value | None,
    bias: Value | None,
    mean: Value | None,
    var: Value | None,
    training: bool,
    momentum: float,
    eps: float,
    _: bool,
) -> Value:
    listing = Listing.current.get()
    if training and listing.batch and (x.place is None or x.has_batch_on(1)):
        raise MixesSamples
    statistics = [statistic for statistic in (mean, var) if statistic]
    names = [statistic.call.operation for statistic in statistics]
    if not all(name.startswith("%%") for name in names):
        raise Unsupported("with running statistics that are not buffers of the state dict")
    x = p.within_sample(x, 1)
    arguments = *_affine(x.shape[1:2], weight, bias), mean, var, training, momentum, eps
    if not (training and statistics):
        return emit_like("batch_norm", x, *arguments)
    listing.written.update(name.removeprefix("%%") for name in names)
    y = emit_like("batch_norm", x, *arguments, len(listing.effects))  # the last keeps it apart from an equal call
    listing.effects.append(y.call)
    return y


def _is_causal(mask: Value) -> bool:
    if not isinstance(mask, Constant) or mask.rank < 2:
        return False
    seen = torch.ones(mask.shape[-2:], dtype=torch.bool).tril()
    if mask.kind == Kind.bool:
        return bool((mask.tensor == seen).all())
    return bool(torch.where(seen, mask.tensor == 0, mask.tensor <= torch.finfo(mask.tensor.dtype).min).all())


@imports("scaled_dot_product_attention")
def attention(
    q: Value,
    k: Value,
    v: Value,
    mask: Value | None,
    chance: float,
    is_causal: bool,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Value:
    if mask and mask.shape[-2:] == (q.shape[-2], k.shape[-2]) and _is_causal(mask):
        mask, is_causal = None, True
    if mask and mask.kind == Kind.bool:  # here, so that the layers share the result
        mask = (
            Constant(torch.where(mask.tensor, 0.0, -math.inf), mask.place)
            if isinstance(mask, Constant)
            else where(mask, 0.0, -math.inf)
        )
    key_heads, value_heads = idioms.unrepeated_heads(k), idioms.unrepeated_heads(v)
    if key_heads and value_heads and key_heads.shape[:-1] == value_heads.shape[:-1] and q.shape[:-2] == k.shape[:-2]:
        k, v, enable_gqa = key_heads, value_heads, True
    own = 3 if enable_gqa else 2
    (q, k, v, mask), place = aligned(*(p.within_sample(x, *range(-own, 0)) for x in (q, k, v)), mask)
    leading = torch.broadcast_shapes(*(x.shape[:-own] for x in (q, k, v)))
    if place and place.axis >= len(leading) or chance > 0 and Listing.current.get().batch and place is None:
        raise MixesSamples
    q, k, v = (p.broadcast_to(x, (*leading, *x.shape[-own:]), place) for x in (q, k, v))
    return emit("attention", q, k, v, mask, is_causal, scale, chance, shape=(*q.shape[:-1], v.shape[-1]), place=place)


def _recurrence(
    cell: str,
    x: Value,
    state: Sequence[Value],
    weights: Sequence[Value],
    has_biases: bool,
    layers: int,
    chance: float,
    training: bool,
    bidirectional: bool,
    batch_first: bool,
) -> tuple[Value, Value]:
    """Every step's output, and each layer's last. PyTorch unrolls the cases that Yoke's kernels do not cover."""
    x = x if batch_first else transpose(x, 0, 1)
    directions, count = 1 + bidirectional, 2 + 2 * has_biases
    starts_at_zero = all(isinstance(part, Constant) and not part.tensor.any() for part in state)
    is_plain = len(weights) == layers * directions * count  # without projections
    if not (starts_at_zero and is_plain and x.shape[0] == batch_size() and (x.place == Place(0) or batch_size() == 1)):
        raise Unsupported

    def run(x: Value, own: Sequence[Value]) -> Value:
        biases = [filled(own[0].shape[:1], 0)] * (4 - count)
        steps = emit("reshape", x, x.shape[1:], shape=x.shape, place=x.place)
        y = emit(cell, steps, [*map(p.as_weight, own), *biases], shape=(*x.shape[:2], own[1].shape[1]), place=x.place)
        return emit_like("reshape", y, (1, *y.shape[1:]))

    last = []
    for layer in range(layers):
        x = dropout(x, chance, training and layer > 0)
        own = weights[layer * directions * count :]
        outputs = [run(x, own[:count])] + ([run(flip(x, [1]), own[count : 2 * count])] if bidirectional else [])
        last += [p.unsqueeze(select(y, 1, -1), 0) for y in outputs]
        x = p.concat([outputs[0], *(flip(y, [1]) for y in outputs[1:])], 2)
    return x if batch_first else transpose(x, 0, 1), p.concat(last, 0)


# The kernels do not give an LSTM's last cell state, so there is no third result.
RULES["lstm.input"] = lambda *arguments: _recurrence("lstm", *arguments)
RULES["gru.input"] = lambda x, state, *arguments: _recurrence("gru", x, [state], *arguments)
