"""The calls of Yoke's operations that a module becomes, and their form in JSON. layers/listing.hpp reads it."""

import math
from collections.abc import Hashable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

_RANDOM = {"dropout", "uniform"}


class Layer(NamedTuple):
    """The submodule that makes a call."""

    name: str
    type: str


@dataclass(eq=False)
class Call:
    operation: str  # or the name of an input or a tensor, which starts with "%"
    arguments: tuple[Any, ...]
    layer: Layer
    number: int
    operands: list["Call"] = field(default_factory=list)
    obstacle: str | None = None  # why it could not be imported

    @property
    def is_leaf(self) -> bool:
        return self.operation.startswith("%")

    @property
    def is_random(self) -> bool:
        return self.operation in _RANDOM or (self.operation == "attention" and self.arguments[-1] > 0)


def _frozen(argument: Any) -> Any:
    return tuple(map(_frozen, argument)) if isinstance(argument, list | tuple) else argument


def _calls_in(arguments: tuple[Any, ...]) -> Iterator[Call]:
    for argument in arguments:
        if isinstance(argument, Call):
            yield argument
        elif isinstance(argument, tuple) and argument and isinstance(argument[0], Call):
            yield from argument


class Listing:
    """While its block lasts, the functions of this package add their calls to it."""

    current: ContextVar["Listing"] = ContextVar("listing")

    def __init__(self, batch: int | None, real: torch.dtype) -> None:
        self.batch = batch  # None if the whole batch counts as one sample
        self.real = real  # what the model computes in
        self.layer = Layer("model", "model")
        self.effects: list[Call] = []  # needed though nothing reads them
        self.written: set[str] = set()  # the buffers that they change
        # Of the current operator's result, as the export saw it.
        self.batch_axis: int | None = None
        self.dtype = real
        self.constants: dict[Hashable, Call] = {}
        self._calls: dict[Hashable, Call] = {}

    def __enter__(self) -> "Listing":
        self._token = Listing.current.set(self)
        return self

    def __exit__(self, *exception: object) -> None:
        Listing.current.reset(self._token)

    def add(self, operation: str, *arguments: Any, is_unique: bool = False) -> Call:
        """Gives an earlier call again if that does the same."""
        frozen = _frozen(arguments)
        call = Call(operation, frozen, self.layer, len(self._calls), list(_calls_in(frozen)))
        return self._calls.setdefault(call if is_unique or call.is_random else (operation, frozen), call)

    def needed_for(self, output: Call) -> list[Call]:
        """In an order in which they can run."""
        needed = _with_ancestors([output, *self.effects])
        # Shards wait for each other at a mean over the batch. One that needs no weights, such as the count of the
        # labels, comes first, so that a shard's two passes stay one task.
        weighty = _computed_from("%%", needed)
        early = _with_ancestors(
            [call for call in needed if call.operation == "mean_over_batch" and call not in weighty]
        )
        return list(dict.fromkeys(early + needed))


def mixes_samples(calls: list[Call]) -> bool:
    """Whether a sample's result depends on the others, through a mean or a batch norm's statistics."""
    return any(
        call.operation == "mean_over_batch" or (call.operation == "batch_norm" and call.arguments[5])
        for call in _computed_from("%input", calls)
    )


def _computed_from(leaves: str, calls: list[Call]) -> set[Call]:
    """The calls that depend on a leaf whose name starts so."""
    found: set[Call] = set()
    for call in calls:
        if call.operation.startswith(leaves) or not found.isdisjoint(call.operands):
            found.add(call)
    return found


def _with_ancestors(calls: list[Call]) -> list[Call]:
    found, pending = set(calls), list(calls)
    while pending:
        new = set(pending.pop().operands) - found
        found |= new
        pending += new
    return sorted(found, key=lambda call: call.number)


def to_json(calls: list[Call], output: Call) -> dict[str, Any]:
    names = {call: call.operation for call in calls if call.is_leaf}

    def written(argument: Any) -> Any:
        if isinstance(argument, tuple):
            return list(map(written, argument))
        if isinstance(argument, float) and not math.isfinite(argument):
            return str(argument)
        return names[argument] if isinstance(argument, Call) else argument

    layers: list[dict[str, Any]] = []
    for number, call in enumerate([call for call in calls if not call.is_leaf]):
        if not layers or layers[-1]["name"] != call.layer.name:
            layers.append({**call.layer._asdict(), "calls": []})
        layers[-1]["calls"].append([call.operation, *written(call.arguments)])
        names[call] = f"%{number}"
    return {"layers": layers, "outputs": [names[output]]}
