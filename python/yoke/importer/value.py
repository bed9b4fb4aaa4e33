"""A tensor of the module, which knows where the batch lies in it.

Yoke's graph describes one sample. So each tensor becomes a value of the same shape for a batch of one, which is right
as long as no operator mixes the samples. Each function here and in `primitives` checks that its own does not.
"""

import enum
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from yoke.importer.listing import Call, Listing

Shape = tuple[int, ...]


class Unsupported(Exception):
    """Yoke has no operation for this use of an operator."""


class MixesSamples(Unsupported):
    """The operator can be imported only if the whole batch counts as one sample."""

    def __str__(self) -> str:
        return "mixes the samples of a batch"


class Kind(enum.IntEnum):
    """What a tensor holds. Every floating-point type becomes that of the model."""

    bool = 0
    i64 = 1
    f32 = 2

    @staticmethod
    def of(dtype: torch.dtype) -> "Kind":
        if dtype.is_complex:
            raise Unsupported("with complex numbers")
        return Kind.f32 if dtype.is_floating_point else Kind.bool if dtype == torch.bool else Kind.i64


class Place(NamedTuple):
    """The axis that holds the batch. Its extent is `outer` times the batch, times whatever is left."""

    axis: int
    outer: int = 1


def batch_size() -> int:
    return Listing.current.get().batch or 1


def one_sample(shape: Sequence[int], place: Place | None) -> Shape:
    return tuple(n // batch_size() if place and axis == place.axis else n for axis, n in enumerate(shape))


class Value:
    """`shape` is PyTorch's. Without a `place` it is the same for every sample."""

    def __init__(self, call: Call, shape: Sequence[int], kind: Kind, place: Place | None) -> None:
        self._call, self.shape, self.kind, self.place = call, tuple(shape), kind, place
        # A value for each sample whose mean over the batch this one is. A loss in that form needs no exchange.
        self.term: Value | None = None
        # For a view: the value that it shows, and what that becomes if the view is replaced.
        self.view_of: tuple[Value, Callable[[Value], Value]] | None = None
        self.made_by: tuple[Any, ...] = ()  # the operation and its arguments

    @property
    def call(self) -> Call:
        return self._call

    @property
    def rank(self) -> int:
        return len(self.shape)

    def has_batch_on(self, axis: int) -> bool:
        return self.place is not None and self.place.axis == axis % self.rank

    def __neg__(self) -> "Value":
        return apply("negative", self)

    def __add__(self, other: "Operand") -> "Value":
        return apply("add", self, other)

    def __sub__(self, other: "Operand") -> "Value":
        return apply("subtract", self, other)

    def __rsub__(self, other: "Operand") -> "Value":
        return apply("subtract", other, self)

    def __mul__(self, other: "Operand") -> "Value":
        return apply("multiply", self, other)

    def __truediv__(self, other: "Operand") -> "Value":
        return apply("divide", self, other)

    def __rtruediv__(self, other: "Operand") -> "Value":
        return apply("divide", other, self)

    def __lt__(self, other: "Operand") -> "Value":
        return apply("less", self, other)

    def __le__(self, other: "Operand") -> "Value":
        return apply("less_equal", self, other)

    def __gt__(self, other: "Operand") -> "Value":
        return apply("less", other, self)

    def __ge__(self, other: "Operand") -> "Value":
        return apply("less_equal", other, self)

    __radd__, __rmul__ = __add__, __mul__


Operand = Value | float


class Constant(Value):
    """What depends on no input and no weight. It gets a call only if something that does reads it."""

    def __init__(self, tensor: Tensor, place: Place | None = None) -> None:
        self.tensor, self.shape, self.kind, self.place = tensor, tuple(tensor.shape), Kind.of(tensor.dtype), place
        self.term, self.view_of, self.made_by = None, None, ()

    def at(self, place: Place) -> "Constant | None":
        """The same with the batch in that place, if it is the same for every sample."""
        if self.shape[place.axis] % (place.outer * batch_size()) != 0:
            return None
        samples = self._by_sample(place)
        return Constant(self.tensor, place) if _is_uniform(samples, place.axis + 1) else None

    def _by_sample(self, place: Place) -> Tensor:
        return self.tensor.unflatten(place.axis, (place.outer, batch_size(), -1))

    @property
    def call(self) -> Call:
        if not hasattr(self, "_call"):
            self._call = self._add()
        return self._call

    def _add(self) -> Call:
        listing, values = Listing.current.get(), self.tensor
        if values.numel() == 0:
            raise Unsupported("with an empty tensor")
        if self.place:
            values = (
                self._by_sample(self.place).select(self.place.axis + 1, 0).flatten(self.place.axis, self.place.axis + 1)
            )
        shape = tuple(values.shape)
        for axis in range(values.dim()):
            values = values.narrow(axis, 0, 1) if _is_uniform(values, axis) else values
        key = (
            values.shape,
            values.dtype,
            values.flatten().clone(memory_format=torch.contiguous_format).view(torch.uint8).numpy().tobytes(),
        )
        if key not in listing.constants:  # every layer may ask for the same large table
            numbers = values.flatten().tolist() if self.kind != Kind.bool else values.flatten().int().tolist()
            listing.constants[key] = listing.add(
                "constant", tuple(values.shape), self.kind.name, [within_range(n) for n in numbers]
            )
        call = listing.constants[key]
        return call if values.shape == shape else listing.add("broadcast_to", call, shape)


def _is_uniform(tensor: Tensor, axis: int) -> bool:
    return bool(tensor.stride(axis) == 0 or torch.equal(tensor, tensor.narrow(axis, 0, 1).expand_as(tensor)))


def within_range(number: Any) -> Any:
    """Masks hold the least number of the module's type, which must stay finite in a narrower one."""
    if isinstance(number, bool):
        return int(number)
    if isinstance(number, float) and 3e38 < abs(number) < math.inf:
        return math.copysign(min(abs(number), torch.finfo(Listing.current.get().real).max), number)
    return number


def emit(operation: str, *arguments: Any, shape: Sequence[int], kind: Kind = Kind.f32, place: Place | None) -> Value:
    def listed(argument: Any) -> Any:
        if isinstance(argument, list | tuple):
            return [listed(entry) for entry in argument]
        return argument.call if isinstance(argument, Value) else argument

    result = Value(Listing.current.get().add(operation, *listed(arguments)), shape, kind, place)
    result.made_by = operation, *arguments
    return result


def emit_like(operation: str, x: Value, *arguments: Any) -> Value:
    """For an operation that keeps the shape of its first argument."""
    return emit(operation, x, *arguments, shape=x.shape, place=x.place)


def aligned(*operands: Any) -> tuple[list[Any], Place | None]:
    """Operands whose last axes correspond, with the batch in one place; and that place in the longest's axes."""
    values = [operand for operand in operands if isinstance(operand, Value)]
    rank = max(value.rank for value in values)
    leaders = sorted((value for value in values if value.place), key=lambda value: isinstance(value, Constant))
    if not leaders or not (first := leaders[0].place):
        return list(operands), None
    from_last = leaders[0].rank - first.axis

    def placed(value: Value) -> Value:
        place = Place(value.rank - from_last, first.outer)
        wanted = place if place.axis >= 0 and value.shape[place.axis] > 1 else None
        if value.place == wanted:
            return value
        moved = (value.at(place) if wanted else Constant(value.tensor)) if isinstance(value, Constant) else None
        if moved is None:
            raise MixesSamples
        return moved

    return [placed(x) if isinstance(x, Value) else x for x in operands], Place(rank - from_last, first.outer)


_COMPARISONS = {"less", "less_equal", "equal"}
_KEEP_INTEGERS = {
    "negative",
    "abs",
    "sign",
    "floor",
    "relu",
    "add",
    "subtract",
    "multiply",
    "pow",
    "maximum",
    "minimum",
    "where",
}


def apply(primitive: str, *operands: Operand, kind: Kind | None = None) -> Value:
    """One of the primitives of codelets/elementwise/formulas.hpp, broadcast."""
    if not any(isinstance(x, Value) for x in operands):
        operands = (Constant(torch.tensor(operands[0], dtype=torch.float64)), *operands[1:])
    if kind is None:
        kinds = [
            x.kind if isinstance(x, Value) else Kind(isinstance(x, float) + (type(x) is not bool)) for x in operands
        ]
        kind = max(kinds[primitive == "where" :]) if primitive in _KEEP_INTEGERS else Kind.f32
        kind = Kind.bool if primitive in _COMPARISONS else kind
    shape = torch.broadcast_shapes(*(x.shape for x in operands if isinstance(x, Value)))
    placed, place = aligned(*operands)
    result = emit(primitive, *map(within_range, placed), kind.name, shape=shape, kind=kind, place=place)

    terms = [x.term if isinstance(x, Value) and x.term else x for x in operands]
    is_rounded = primitive == "divide" and kind != Kind.f32
    if place is None and not is_rounded and any(term is not x for term, x in zip(terms, operands, strict=True)):
        if primitive in ("add", "subtract", "negative"):
            result.term = apply(primitive, *terms)
        elif primitive in ("multiply", "divide") and terms[0] is not operands[0]:
            result.term = apply(primitive, terms[0], operands[1])
        elif primitive == "multiply":
            result.term = apply(primitive, operands[0], terms[1])
    return result


def where(condition: Value, a: Operand, b: Operand) -> Value:
    return apply("where", condition, a, b)


def equal(a: Operand, b: Operand) -> Value:
    return apply("equal", a, b)


def cast(x: Value, kind: Kind) -> Value:
    return x if x.kind == kind else emit("cast", x, kind.name, shape=x.shape, kind=kind, place=x.place)


def filled(shape: Sequence[int], number: float) -> Constant:
    return Constant(torch.tensor(number, dtype=torch.float64).expand(tuple(shape)))
