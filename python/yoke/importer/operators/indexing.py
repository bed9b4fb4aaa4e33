"""Reading and writing at positions that are themselves tensors."""

import math
from collections.abc import Sequence

import torch

from yoke.importer import primitives as p
from yoke.importer.operators.table import RULES, imports
from yoke.importer.value import (
    Constant,
    Kind,
    Operand,
    Place,
    Unsupported,
    Value,
    batch_size,
    equal,
    filled,
    where,
)


@imports("embedding")
def embedding(weight: Value, tokens: Value, padding: int, scale_by_frequency: bool, sparse: bool) -> Value:
    if scale_by_frequency:
        raise Unsupported("with scale_grad_by_freq")
    return p.take(weight, 0, tokens, "embedding", None if padding < 0 else padding)


@imports("index_select")
def index_select(x: Value, axis: int, positions: Value) -> Value:
    return p.take(x, axis, p.reshape(positions, [-1]))


@imports("gather")
def gather(x: Value, axis: int, positions: Value, sparse_grad: bool = False) -> Value:
    return p.gather(x, axis, positions)


@imports("one_hot")
def one_hot(labels: Value, classes: int) -> Value:
    if classes < 0:
        raise Unsupported("without num_classes")
    return equal(p.unsqueeze(p.in_range(labels, 0, classes, "class"), -1), Constant(torch.arange(classes)))


def _from_the_start(positions: Value, extent: int) -> Value:
    if isinstance(positions, Constant):
        return Constant(torch.arange(extent)[positions.tensor], positions.place)
    checked = p.in_range(positions, -extent, extent, "position")
    return where(checked < 0, checked + extent, checked)


def _counts_samples(positions: Value, rank: int) -> int | None:
    """The axis along which `positions` is arange(batch), once it has `rank` axes."""
    if not isinstance(positions, Constant) or math.prod(positions.shape) != batch_size():
        return None
    if batch_size() not in positions.shape or not torch.equal(positions.tensor.flatten(), torch.arange(batch_size())):
        return None
    return positions.shape.index(batch_size()) + rank - positions.rank


@imports("index.Tensor", "_unsafe_index.Tensor")
def index(x: Value, indices: Sequence[Value | None]) -> Value:
    given = {axis: entry for axis, entry in enumerate(indices) if entry is not None}
    if any(entry.kind == Kind.bool for entry in given.values()):
        raise Unsupported("with a mask, which makes a shape depend on data")
    axes, shape = list(given), tuple(torch.broadcast_shapes(*(entry.shape for entry in given.values())))
    first = axes[0] if axes == list(range(axes[0], axes[-1] + 1)) else 0
    others = [axis for axis in range(x.rank) if axis not in given]

    # x[arange(batch), ...] keeps each sample with its own entries.
    own_axis = None
    if x.place and x.place.axis in given and x.shape[x.place.axis] == batch_size():
        own_axis = _counts_samples(given[x.place.axis], len(shape))
    listed = [axis for axis in axes if own_axis is None or not x.has_batch_on(axis)]
    positions: Value = Constant(torch.tensor(0))
    for axis in listed:
        own = _from_the_start(given[axis], x.shape[axis])
        positions = own if axis == listed[0] else positions * x.shape[axis] + own

    rest = [x.shape[axis] for axis in others]
    if own_axis is None or x.place is None:
        table = p.reshape(p.permute(x, [*axes, *others]), (-1, *rest))
        taken = p.take(table, 0, positions)
    else:
        table = p.reshape(p.permute(x, [x.place.axis, *listed, *others]), (batch_size(), -1, math.prod(rest)))
        rows = p.reshape(
            p.move_axis(p.broadcast_to(positions, shape, Place(own_axis)), own_axis, 0), (batch_size(), -1, 1)
        )
        picked = p.gather(table, 1, p.broadcast_to(rows, (*rows.shape[:2], table.shape[2])))
        taken = p.move_axis(p.reshape(picked, (batch_size(), *p.replaced(shape, own_axis), *rest)), 0, own_axis)
    before = range(len(shape), len(shape) + first)
    return p.permute(taken, [*before, *range(len(shape)), *range(before.stop, taken.rank)])


def _scattered(x: Value, axis: int, positions: Value, values: Operand) -> Value:
    """The sums of `values` at their positions, in the shape of `x`."""
    terms = values if isinstance(values, Value) else filled(positions.shape, values)
    for other in range(x.rank):
        terms = p.narrow(terms, other, 0, positions.shape[other])
    sums = p.scatter_add(terms, axis, positions, x.shape[axis])
    for other in range(x.rank):
        sums = p.pad(sums, other, 0, x.shape[other] - sums.shape[other])
    return sums


RULES["scatter_add"] = lambda x, axis, positions, values: x + _scattered(x, axis, positions, values)


@imports("scatter.src", "scatter.value")
def scatter(x: Value, axis: int, positions: Value, values: Operand) -> Value:
    hits = _scattered(x, axis, positions, 1)
    # Of several values for one place PyTorch keeps any. Their mean agrees with it when they are equal.
    new = _scattered(x, axis, positions, values) / where(hits, hits, 1) if isinstance(values, Value) else values
    return where(hits, new, x)


@imports("index_put")
def index_put(x: Value, indices: Sequence[Value | None], values: Value, accumulate: bool) -> Value:
    *whole, mask = indices
    if (
        any(entry is not None for entry in whole)
        or mask is None
        or mask.kind != Kind.bool
        or math.prod(values.shape) != 1
    ):
        raise Unsupported("other than with a mask and one number")
    mask = p.reshape(mask, (*mask.shape, *[1] * (x.rank - len(whole) - mask.rank)))
    number = p.reshape(values, ())
    return where(mask, x + number if accumulate else number, x)
