"""Operators that move or copy elements without changing them."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from yoke.importer import primitives as p
from yoke.importer.listing import Listing
from yoke.importer.operators.table import RULES, imports
from yoke.importer.value import Constant, Operand, Place, Unsupported, Value, filled, where


def _expected_place() -> Place | None:
    axis = Listing.current.get().batch_axis
    return None if axis is None else Place(axis)


def _reshaping(name: str) -> Callable[..., Value]:
    def rule(x: Value, *arguments: Any) -> Value:
        if any(isinstance(argument, torch.dtype) for argument in arguments):
            raise Unsupported("to another type")
        shapes = [torch.empty(a.shape, device="meta") if isinstance(a, Value) else a for a in (x, *arguments)]
        return p.reshape(x, getattr(torch.ops.aten, name)(*shapes).shape)

    return rule


for _name in (
    "view",
    "_unsafe_view",
    "reshape",
    "view_as",
    "reshape_as",
    "flatten",
    "unflatten",
    "squeeze",
    "unsqueeze",
):
    RULES[_name] = _reshaping(_name)


# A result gets its type from the export, so a conversion has nothing more to do.
@imports("clone", "contiguous", "alias", "to", "_to_copy", "type_as", "lift_fresh_copy", "positive")
def same(x: Value, *_: Any, **__: Any) -> Value:
    return x


imports("cat", "concat", "concatenate")(p.concat)


@imports("transpose", "swapaxes", "swapdims")
def transpose(x: Value, axis: int, other: int) -> Value:
    order = list(range(x.rank))
    if order:
        order[axis], order[other] = order[other], order[axis]
    return p.permute(x, order)


@imports("expand", "broadcast_to")
def expand(x: Value, shape: Sequence[int], implicit: bool = False) -> Value:
    extents = [x.shape[axis - len(shape)] if n == -1 else n for axis, n in enumerate(shape)]
    return p.broadcast_to(x, extents, _expected_place())


@imports("repeat")
def repeat(x: Value, counts: Sequence[int]) -> Value:
    x = p.reshape(x, (*[1] * (len(counts) - x.rank), *x.shape))
    for axis, count in enumerate(counts):
        if count > 1:
            place = Place(axis) if _expected_place() == Place(axis) else None
            copies = p.broadcast_to(p.unsqueeze(x, axis), p.replaced(x.shape, axis, count, x.shape[axis]), place)
            x = p.reshape(copies, p.replaced(x.shape, axis, -1))
    return x


@imports("copy")
def copy(x: Value, source: Operand, non_blocking: bool = False) -> Value:
    return p.broadcast_to(source, x.shape, x.place) if isinstance(source, Value) else filled(x.shape, source)


RULES.update({"fill": copy, "zero": lambda x: filled(x.shape, 0)})


def rearranged(x: Value, axis: int, rearrange: Callable[[torch.Tensor], torch.Tensor]) -> Value:
    """Does along an axis what `rearrange` does to a vector."""
    return p.take(x, axis, Constant(rearrange(torch.arange(x.shape[axis]))))


@imports("slice")
def take_slice(x: Value, axis: int, first: int | None, end: int | None, step: int) -> Value:
    taken = range(x.shape[axis])[first:end:step]
    if len(taken) > 1 and step > 1:
        return rearranged(x, axis, lambda positions: positions[first:end:step])
    return p.narrow(x, axis, taken.start, taken.start + len(taken))


@imports("select")
def select(x: Value, axis: int, position: int) -> Value:
    position %= x.shape[axis]
    return p.reshape(p.narrow(x, axis, position, position + 1), p.replaced(x.shape, axis))


@imports("split", "split_with_sizes")
def split(x: Value, sizes: int | Sequence[int], axis: int) -> list[Value]:
    extent = x.shape[axis]
    bounds = [*range(0, extent, sizes), extent] if isinstance(sizes, int) else [0, *itertools.accumulate(sizes)]
    return [p.narrow(x, axis, first, end) for first, end in itertools.pairwise(bounds)]


@imports("flip")
def flip(x: Value, axes: Sequence[int]) -> Value:
    for axis in axes:
        x = rearranged(x, axis, lambda positions: positions.flip(0))
    return x


@imports("roll")
def roll(x: Value, shifts: Sequence[int], axes: Sequence[int]) -> Value:
    if not axes:
        return p.reshape(roll(p.reshape(x, [-1]), shifts, [0]), x.shape)
    for shift, axis in zip(shifts, axes, strict=True):
        cut = -shift % x.shape[axis]
        x = p.concat([p.narrow(x, axis, cut, x.shape[axis]), p.narrow(x, axis, 0, cut)], axis)
    return x


@imports("unfold")
def unfold(x: Value, axis: int, size: int, step: int) -> Value:
    return p.move_axis(rearranged(x, axis, lambda positions: positions.unfold(0, size, step)), axis % x.rank + 1, -1)


@imports("repeat_interleave.self_int")
def repeat_interleave(x: Value, count: int, axis: int | None, output_size: int | None = None) -> Value:
    x, axis = (p.reshape(x, [-1]), 0) if axis is None else (x, axis % x.rank)
    copies = p.broadcast_to(p.unsqueeze(x, axis + 1), p.replaced(x.shape, axis, x.shape[axis], count))
    return p.reshape(copies, p.replaced(x.shape, axis, -1))


@imports("pad")
def pad(x: Value, amounts: Sequence[int], mode: str, fill: float | None) -> Value:
    for axis, before, after in zip(itertools.count(-1, -1), amounts[::2], amounts[1::2]):
        if mode == "constant":
            x = p.pad(x, axis, before, after, fill or 0)
        elif before or after:
            positions = torch.arange(x.shape[axis], dtype=torch.float64)[None, None]
            x = p.take(x, axis, Constant(torch.nn.functional.pad(positions, (before, after), mode).long().flatten()))
    return x


RULES["constant_pad_nd"] = lambda x, amounts, fill: pad(x, amounts, "constant", fill)
RULES["tril"] = lambda x, diagonal: where(Constant(torch.ones(x.shape[-2:], dtype=torch.bool).tril(diagonal)), x, 0)
RULES["triu"] = lambda x, diagonal: where(Constant(torch.ones(x.shape[-2:], dtype=torch.bool).triu(diagonal)), x, 0)


RULES.update(
    {
        "detach": p.detach,
        "permute": p.permute,
        "t": lambda x: transpose(x, 0, -1),
        "numpy_T": lambda x: p.permute(x, range(x.rank)[::-1]),
        "mT": lambda x: transpose(x, -2, -1),
        "movedim.int": p.move_axis,
        "expand_as": lambda x, other: p.broadcast_to(x, other.shape, other.place),
        "narrow.default": lambda x, axis, first, count: p.narrow(
            x, axis, first % x.shape[axis], first % x.shape[axis] + count
        ),
        "unbind": lambda x, axis: [select(x, axis, position) for position in range(x.shape[axis])],
        "chunk": lambda x, chunks, axis: split(x, -(-x.shape[axis] // chunks), axis),
        "stack": lambda parts, axis: p.concat([p.unsqueeze(part, axis) for part in parts], axis),
    }
)
