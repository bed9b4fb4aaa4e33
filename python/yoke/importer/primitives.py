"""Views, joins, reductions, products and indexing of values, from which the operators' rules are made."""

import math
from collections.abc import Callable, Sequence

import torch

from yoke.importer.value import (
    Constant,
    Kind,
    MixesSamples,
    Place,
    Shape,
    Unsupported,
    Value,
    aligned,
    batch_size,
    emit,
    equal,
    filled,
    one_sample,
    where,
    within_range,
)

MOST_AXES = 7


def replaced(shape: Sequence[int], axis: int, *extents: int) -> Shape:
    """`shape` with other extents, or none, in place of one."""
    axis %= len(shape)
    return (*shape[:axis], *extents, *shape[axis + 1 :])


def _view(result: Value, x: Value, put_back: Callable[[Value], Value]) -> Value:
    result.view_of = x, put_back
    return result


def within_sample(x: Value, *axes: int) -> Value:
    """`x`, for an operation that works along these axes."""
    if not any(x.has_batch_on(axis) for axis in axes):
        return x
    if isinstance(x, Constant):
        return Constant(x.tensor)
    raise MixesSamples


def as_weight(x: Value) -> Value:
    """`x`, for an argument that must be the same for every sample."""
    x = within_sample(x, *range(x.rank))
    if isinstance(x, Constant) or x.call.operation.startswith("%%"):
        return x
    return emit("mean_over_batch", x, shape=x.shape, place=None)  # Yoke may hold a copy for each sample


def reshape(x: Value, shape: Sequence[int]) -> Value:
    shape = tuple(math.prod(x.shape) // -math.prod(shape) if n == -1 else n for n in shape)
    if shape == x.shape:
        return x
    if len(shape) > MOST_AXES or 0 in shape:
        raise Unsupported(f"with no elements, or more than {MOST_AXES} axes")
    place = None
    if x.place:
        before = math.prod(x.shape[: x.place.axis]) * x.place.outer
        axis = max(axis for axis in range(len(shape)) if math.prod(shape[:axis]) <= before)
        place = Place(axis, before // math.prod(shape[:axis]))
        if before % math.prod(shape[:axis]) != 0 or shape[axis] % (place.outer * batch_size()) != 0:
            return reshape(within_sample(x, x.place.axis), shape)
    result = emit("reshape", x, one_sample(shape, place), shape=shape, kind=x.kind, place=place)
    return _view(result, x, lambda new: reshape(new, x.shape))


def unsqueeze(x: Value, axis: int) -> Value:
    axis %= x.rank + 1
    return reshape(x, (*x.shape[:axis], 1, *x.shape[axis:]))


def permute(x: Value, order: Sequence[int]) -> Value:
    axes = [axis % x.rank for axis in order]
    if axes == sorted(axes):
        return x
    place = x.place and Place(axes.index(x.place.axis), x.place.outer)
    result = emit("permute", x, axes, shape=[x.shape[axis] for axis in axes], kind=x.kind, place=place)
    return _view(result, x, lambda new: permute(new, [axes.index(axis) for axis in range(x.rank)]))


def move_axis(x: Value, axis: int, to: int) -> Value:
    order = list(range(x.rank))
    order.insert(to % x.rank, order.pop(axis))
    return permute(x, order)


def detach(x: Value) -> Value:
    return _view(emit("detach", x, shape=x.shape, kind=x.kind, place=x.place), x, lambda new: overwritten(x, new))


def overwritten(x: Value, new: Value) -> Value:
    """`x` after a write that autograd does not see, so that the gradient still reaches it."""
    if x.kind != Kind.f32:
        return new
    zero = x - detach(x)
    return where(equal(zero, 0), zero, 0) + new  # an infinite `x` would leave NaN


def broadcast_to(x: Value, shape: Sequence[int], place: Place | None = None) -> Value:
    """`place` says where the batch is, if that is along an axis that `x` is repeated along."""
    shape, added = tuple(shape), len(shape) - x.rank
    if shape == x.shape:
        return x
    if x.place:
        place = Place(x.place.axis + added, x.place.outer)
    elif place and (shape[place.axis] % batch_size() != 0 or (*[1] * added, *x.shape)[place.axis] != 1):
        place = None
    return emit("broadcast_to", x, one_sample(shape, place), shape=shape, kind=x.kind, place=place)


def narrow(x: Value, axis: int, first: int, end: int) -> Value:
    axis %= x.rank
    if (first, end) == (0, x.shape[axis]):
        return x
    if first >= end:
        return filled(replaced(x.shape, axis, 0), 0)
    place, samples = x.place, 1
    if place and place.axis == axis:  # whole batches that were joined can be parted again
        block = x.shape[axis] // place.outer
        if first % block != 0 or end % block != 0:
            return narrow(within_sample(x, axis), axis, first, end)
        place, samples = Place(axis, (end - first) // block), batch_size()
    shape = replaced(x.shape, axis, end - first)
    result = emit("slice", x, axis, first // samples, end // samples, shape=shape, kind=x.kind, place=place)
    return _view(
        result, x, lambda new: concat([narrow(x, axis, 0, first), new, narrow(x, axis, end, x.shape[axis])], axis)
    )


def concat(parts: Sequence[Value], axis: int) -> Value:
    parts = [part for part in parts if 0 not in part.shape]
    if len(parts) == 1:
        return parts[0]
    axis %= parts[0].rank
    if any(part.has_batch_on(axis) for part in parts):
        blocks = {
            part.shape[axis] // part.place.outer if part.place and part.has_batch_on(axis) else 0 for part in parts
        }
        if len(blocks) > 1:
            return concat([within_sample(part, axis) for part in parts], axis)
        place: Place | None = Place(axis, sum(part.shape[axis] for part in parts) // blocks.pop())
    else:
        parts, place = aligned(*parts)
    shape = replaced(parts[0].shape, axis, sum(part.shape[axis] for part in parts))
    return emit("concat", parts, axis, shape=shape, kind=max(part.kind for part in parts), place=place)


def pad(x: Value, axis: int, before: int, after: int, fill: float = 0) -> Value:
    """Negative amounts cut."""
    x = narrow(x, axis, max(-before, 0), x.shape[axis] + min(after, 0))
    before, after = max(before, 0), max(after, 0)
    if before == after == 0:
        return x
    if x.kind != Kind.f32:  # whose integers the operation would round to the model's type
        margins = [Constant(torch.full(replaced(x.shape, axis, n), int(fill))) for n in (before, after)]
        return concat([margins[0], within_sample(x, axis), margins[1]], axis)
    x, shape = within_sample(x, axis), replaced(x.shape, axis, before + x.shape[axis] + after)
    return emit("pad", x, axis, before, after, within_range(fill), shape=shape, place=x.place)


def reduce(operation: str, x: Value, axes: int | Sequence[int] | None = None, keep: bool = False) -> Value:
    """A "sum", "mean", "amax" or "amin". No axes stand for all."""
    if x.rank == 0:
        return x
    reduced = sorted({axis % x.rank for axis in ([axes] if isinstance(axes, int) else axes or range(x.rank))})
    shape = [1 if axis in reduced else n for axis, n in enumerate(x.shape) if keep or axis not in reduced]
    kind = Kind.f32 if operation == "mean" else max(x.kind, Kind.i64) if operation == "sum" else x.kind
    if operation not in ("sum", "mean") or isinstance(x, Constant):
        x = within_sample(x, *reduced)
    if x.place is None or x.place.axis not in reduced:
        place = (
            x.place
            if keep or not x.place
            else Place(x.place.axis - sum(a < x.place.axis for a in reduced), x.place.outer)
        )
        return emit(operation, x, reduced, keep, shape=shape, kind=kind, place=place)
    term = emit(operation, x, reduced, keep, shape=shape, place=None)
    if operation == "sum":  # the mean of these is exact where the sum is a whole number
        term = term * emit("batch_size", shape=(), place=None)
    result = emit("mean_over_batch", term, shape=shape, kind=kind, place=None)
    result.term = term
    return result


def matmul(a: Value, b: Value) -> Value:
    if a.rank == 1 or b.rank == 1:
        y = matmul(unsqueeze(a, 0) if a.rank == 1 else a, unsqueeze(b, 1) if b.rank == 1 else b)
        return reshape(y, (*y.shape[:-2], *y.shape[-2:-1] * (a.rank > 1), *y.shape[-1:] * (b.rank > 1)))
    a, b = within_sample(a, -1), within_sample(b, -2)
    shape = (*torch.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
    if a.has_batch_on(-2) or b.has_batch_on(-1):
        leader = a if a.has_batch_on(-2) else b
        a, b = (x if x is leader else within_sample(x, *range(x.rank)) for x in (a, b))
        place = leader.place and Place(leader.place.axis + len(shape) - leader.rank, leader.place.outer)
    else:
        (a, b), place = aligned(a, b)
    return emit("matmul", a, b, shape=shape, kind=max(a.kind, b.kind), place=place)


def take(x: Value, axis: int, positions: Value, operation: str = "take", *options: object) -> Value:
    """The entries of `axis` at `positions`, whose axes take its place."""
    axis %= x.rank
    x = within_sample(x, axis)
    if x.place:
        positions = within_sample(positions, *range(positions.rank))
        place: Place | None = Place(x.place.axis + (positions.rank - 1) * (x.place.axis > axis), x.place.outer)
    else:
        place = positions.place and Place(positions.place.axis + axis, positions.place.outer)
    arguments = (x, axis, positions) if operation == "take" else (x, positions, *options)
    return emit(operation, *arguments, shape=replaced(x.shape, axis, *positions.shape), kind=x.kind, place=place)


def gather(x: Value, axis: int, positions: Value) -> Value:
    for other in range(x.rank):
        x = x if other == axis % x.rank else narrow(x, other, 0, positions.shape[other])
    (x, positions), place = aligned(within_sample(x, axis), within_sample(positions, axis))
    return emit("gather", x, axis, positions, shape=positions.shape, kind=x.kind, place=place)


def scatter_add(x: Value, axis: int, positions: Value, extent: int) -> Value:
    """Into zeros."""
    (x, positions), place = aligned(within_sample(x, axis), within_sample(positions, axis))
    return emit(
        "scatter_add", x, axis, positions, extent, shape=replaced(x.shape, axis, extent), kind=x.kind, place=place
    )


def in_range(positions: Value, least: int, end: int, noun: str, ignored: int | None = None) -> Value:
    """The same positions, which are checked before each step."""
    arguments = positions, least, end, noun, ignored
    return emit("in_range", *arguments, shape=positions.shape, kind=positions.kind, place=positions.place)


def uniform(like: Value) -> Value:
    """Random numbers from [0, 1)."""
    shape = one_sample(like.shape, like.place)
    return emit("uniform", shape, like.place is not None, shape=like.shape, place=like.place)
