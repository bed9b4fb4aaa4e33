"""Sums, extremes, moments and softmax."""

import functools
import math
from collections.abc import Sequence

import torch

from yoke.importer import primitives as p
from yoke.importer.operators.table import RULES, imports
from yoke.importer.value import Constant, Kind, Value, apply, cast, emit_like, equal, where

Axes = int | Sequence[int] | None

RULES.update({name: functools.partial(p.reduce, name) for name in ("sum", "mean", "amax", "amin")})


def _root(x: Value, exponent: float = 0.5) -> Value:
    """Its gradient at zero is zero, as that of PyTorch's norms and deviations is."""
    is_zero = equal(x, 0)
    result: Value = where(is_zero, 0, RULES["pow"](where(is_zero, 1, x), exponent))
    return result


def _extreme(operation: str, x: Value, axis: int | None, keep: bool) -> tuple[Value, Value]:
    """The first extreme, which alone gets the gradient, and its position."""
    if axis is None:
        found = _extreme(operation, p.reshape(x, [-1]), 0, False)
        return found[0], p.reshape(found[1], [1] * x.rank * keep)
    extent = x.shape[axis]
    counted = Constant(torch.arange(extent).reshape(p.replaced([1] * x.rank, axis, extent)))
    position = p.reduce("amin", where(equal(x, p.reduce(operation, x, axis, True)), counted, extent - 1), axis, True)
    shape = position.shape if keep else p.replaced(x.shape, axis)
    return p.reshape(p.gather(x, axis, position), shape), p.reshape(position, shape)


@imports("var.correction")
def variance(x: Value, axes: Axes = None, correction: float | None = None, keepdim: bool = False) -> Value:
    mean = p.reduce("mean", x, axes, True)
    count = math.prod(x.shape) // math.prod(mean.shape)
    centred, freedom = x - mean, max(count - (1 if correction is None else correction), 0)
    return p.reduce("sum", centred * centred, axes, keepdim) / freedom


@imports("linalg_vector_norm")
def vector_norm(x: Value, order: float, axes: Axes, keep: bool) -> Value:
    if math.isinf(order):
        return p.reduce("amax" if order > 0 else "amin", apply("abs", x), axes, keep)
    if order == 0:
        return p.reduce("sum", cast(x, Kind.bool), axes, keep)
    return _root(p.reduce("sum", RULES["pow"](x if order == 2 else apply("abs", x), order), axes, keep), 1 / order)


@imports("logsumexp")
def logsumexp(x: Value, axes: Axes, keep: bool) -> Value:
    most = p.detach(p.reduce("amax", x, axes, True))
    most = where(equal(apply("abs", most), math.inf), 0, most)
    sums = apply("log", p.reduce("sum", apply("exp", x - most), axes, keep))
    return sums + p.reshape(most, sums.shape)


@imports("cumsum")
def cumsum(x: Value, axis: int) -> Value:
    x, distance = cast(x, max(x.kind, Kind.i64)), 1
    while distance < x.shape[axis]:  # each round doubles the terms of every sum
        x, distance = x + p.pad(x, axis, distance, -distance), 2 * distance
    return x


@imports("softmax", "_softmax")
def softmax(x: Value, axis: int, _: object = None) -> Value:
    return emit_like("softmax", p.within_sample(x, axis), axis)


@imports("log_softmax", "_log_softmax")
def log_softmax(x: Value, axis: int, _: object = None) -> Value:
    return emit_like("log_softmax", p.within_sample(x, axis), axis)


RULES.update(
    {
        "max.default": lambda x: p.reduce("amax", x),
        "min.default": lambda x: p.reduce("amin", x),
        "max.dim": lambda x, axis, keep: _extreme("amax", x, axis, keep),
        "min.dim": lambda x, axis, keep: _extreme("amin", x, axis, keep),
        "argmax": lambda x, axis, keep: _extreme("amax", x, axis, keep)[1],
        "argmin": lambda x, axis, keep: _extreme("amin", x, axis, keep)[1],
        "any": lambda x, axes=None, keep=False: p.reduce("sum", cast(x, Kind.bool), axes, keep) > 0,
        "all": lambda x, axes=None, keep=False: equal(p.reduce("sum", equal(x, 0), axes, keep), 0),
        "var.default": lambda x, unbiased: variance(x, None, correction=unbiased),
        "var.dim": lambda x, axes, unbiased, keep: variance(x, axes, correction=unbiased, keepdim=keep),
        "var_mean.dim": lambda x, axes, unbiased, keep: (
            variance(x, axes, unbiased, keep),
            p.reduce("mean", x, axes, keep),
        ),
        "var_mean.correction": lambda x, axes, correction=None, keepdim=False: (
            variance(x, axes, correction, keepdim),
            p.reduce("mean", x, axes, keepdim),
        ),
        "std.default": lambda x, unbiased: _root(RULES["var.default"](x, unbiased)),
        "std.dim": lambda *arguments: _root(RULES["var.dim"](*arguments)),
        "std.correction": lambda *arguments, **options: _root(variance(*arguments, **options)),
    }
)
