"""Turns a torch.nn.Module into a listing of Yoke's operations.

`export` gets the module's ATen operators from PyTorch, `interpreter` runs them through the rules in `operators`, and
those build on `primitives` and `value`, which follow the batch's axis and add calls to a `listing`.
"""

import contextlib
import gc
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind

from yoke.errors import InputError, UnsupportedError
from yoke.importer import primitives as p
from yoke.importer.export import export
from yoke.importer.interpreter import Interpreter
from yoke.importer.listing import Call, Listing, mixes_samples, to_json
from yoke.importer.value import Kind, Place, Shape, Unsupported, Value, emit, emit_like
from yoke.importer.variables import Variable
from yoke.tensors import ModuleTensors


@dataclass
class Imported:
    forward_pass: dict[str, Any]
    has_batch: list[bool]  # for each input; for none if the whole batch is one sample
    written: set[str]  # the buffers that it changes
    is_random: bool
    mixes_samples: bool
    head: str | None  # the submodule of the last linear operation
    output_shape: Shape  # of one sample
    constants: list[tuple[str, Tensor, int]]  # that were folded into it, with their names and versions

    @property
    def per_sample(self) -> int:
        return sum(self.has_batch) or len(self.has_batch)

    def arrange(self, inputs: list[Tensor]) -> list[Tensor]:
        """As the listing takes them: first the `per_sample` ones, and then those that the samples share."""
        if not any(self.has_batch):
            return [x[None] for x in inputs]
        return [inputs[position] for position in _order(self.has_batch)]

    def has_current_constants(self) -> bool:
        return all(tensor._version == version for _, tensor, version in self.constants)


def _order(has_batch: list[bool]) -> list[int]:
    return sorted(range(len(has_batch)), key=lambda position: not has_batch[position])


def _address(tensor: Tensor) -> tuple[Any, ...]:
    """The same for a tensor and its detached twin."""
    return tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype


@contextlib.contextmanager
def _plain_pytorch() -> Iterator[None]:
    """Whatever blocks the caller is in, and without the garbage collector, which would take a tenth of the time."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        with torch.inference_mode(False), torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
            yield
    finally:
        if was_collecting:
            gc.enable()


class _Translation:
    """One run of an exported program for one size of batch, or with the whole batch as one sample."""

    def __init__(
        self,
        program: ExportedProgram,
        tensors: ModuleTensors,
        inputs: list[Tensor],
        has_batch: list[bool],
        real: torch.dtype,
    ) -> None:
        self.has_batch = has_batch
        self.constants: list[tuple[str, Tensor, int]] = []
        self.listing = Listing(len(inputs[has_batch.index(True)]) if any(has_batch) else None, real)
        self._names = {_address(tensor): name for name, tensor in tensors.by_name.items()}
        self._tensors = tensors
        self._variables: dict[tuple[Any, ...], tuple[str, Variable]] = {}
        with self.listing, torch.device("cpu"):
            given = iter([self._input(position, x) for position, x in enumerate(inputs)])
            held = {**program.state_dict, **program.constants}
            specs = program.graph_signature.input_specs
            arguments = [
                next(given) if s.kind == InputKind.USER_INPUT else self._tensor(s.kind, s.target, held[s.target])
                for s in specs
            ]
            self.result: Variable = Interpreter().run(program.graph_module, arguments)[-1]
            for target, variable in self._variables.values():
                self._assign(target, variable)

    def _input(self, position: int, example: Tensor) -> Variable:
        leaf = self.listing.add(f"%input{_order(self.has_batch).index(position)}")
        if not self.has_batch[position]:
            return Variable(Value(leaf, example.shape, Kind.of(example.dtype), None), example.dtype, None)
        sample = self.listing.add("reshape", leaf, (1, *example.shape[1:]))
        return Variable(Value(sample, example.shape, Kind.of(example.dtype), Place(0)), example.dtype, 0)

    def _tensor(self, kind: InputKind, target: str, tensor: Tensor) -> Variable:
        if _address(tensor) not in self._variables:
            if name := self._names.get(_address(tensor)):
                content = Value(self.listing.add(f"%%{name}"), tensor.shape, Kind.of(tensor.dtype), None)
            else:
                content = tensor.detach().cpu()
                self.constants.append((target.removeprefix("model."), tensor, tensor._version))
            self._variables[_address(tensor)] = (
                name or target.removeprefix("model."),
                Variable(content, tensor.dtype, None),
            )
        name, variable = self._variables[_address(tensor)]
        if kind == InputKind.BUFFER and isinstance(self._tensors.by_name.get(name), nn.Parameter):  # its `detach()`
            return Variable(p.detach(variable.as_value()), tensor.dtype, None, variable)
        return variable

    def _assign(self, name: str, variable: Variable) -> None:
        if variable.writes == 0:
            return
        call = self.listing.add("assign", is_unique=True)
        try:
            if name not in self._tensors.by_name or isinstance(self._tensors.by_name[name], nn.Parameter):
                raise Unsupported("is no buffer of the state dict")
            value = variable.as_value()
            call = self.listing.add(
                "assign", self.listing.add(f"%%{name}"), p.within_sample(value, *range(value.rank)).call
            )
        except Unsupported as error:
            call.obstacle = f"writing to {name}, which {error}"
        self.listing.effects.append(call)
        self.listing.written.add(name)

    def finish(self, as_output: Callable[[Value], Value]) -> tuple[Imported | None, list[Call]]:
        """The import, or else the calls that stand in its way."""
        with self.listing:
            output = self.result.as_value()
            calls = self.listing.needed_for(output.call)
            if all(call.obstacle is None for call in calls):
                output = as_output(output)
                calls = self.listing.needed_for(output.call)
        if obstacles := [call for call in calls if call.obstacle is not None]:
            return None, obstacles
        heads = [call.arguments[1].operation for call in calls if call.operation == "linear"]
        is_named = heads and heads[-1].startswith("%%") and heads[-1][2:].rpartition(".")[2] == "weight"
        return Imported(
            to_json(calls, output.call),
            self.has_batch,
            self.listing.written,
            any(call.is_random for call in calls),
            mixes_samples(calls),
            heads[-1][2:].rpartition(".")[0] if is_named else None,
            output.shape,
            self.constants,
        ), []


def _refuse(obstacles: list[str], calls: list[Call]) -> UnsupportedError:
    users: dict[str, list[str]] = {}
    for call in calls:
        users.setdefault(str(call.obstacle), []).append(f"{call.layer.name} ({call.layer.type})")
    lines = obstacles + [f"{obstacle}, in {', '.join(dict.fromkeys(layers))}" for obstacle, layers in users.items()]
    return UnsupportedError("\n  ".join(["Yoke cannot import these parts of the module:", *dict.fromkeys(lines)]))


def _stand_ins(examples: list[Tensor], tensors: ModuleTensors, batch: int | None = None) -> list[Tensor]:
    """Inputs that suit the module's device and type. The export would take one that is given twice for a single one."""
    like = tensors.typical()
    return [
        torch.empty(
            (batch, *x.shape[1:]) if batch else x.shape,
            dtype=(like if x.is_floating_point() else x).dtype,
            device=like.device,
        )
        for x in examples
    ]


def batch_of(inputs: list[Tensor]) -> int:
    return next((len(x) for x in inputs if x.dim() > 0), 1)


def import_step(
    compute_loss: Callable[[list[Tensor]], Tensor],
    model: nn.Module,
    loss: object,
    tensors: ModuleTensors,
    examples: list[Tensor],
    real: torch.dtype,
) -> Imported:
    """A forward pass that ends with the loss. It describes one sample wherever the batch's axis can be followed."""
    if not examples or any(x.numel() == 0 for x in examples):
        raise InputError("a step needs at least one tensor, and none may be empty")
    batch = batch_of(examples)
    has_batch = [batch > 1 and x.dim() > 0 and len(x) == batch for x in examples]
    with _plain_pytorch():
        inputs = _stand_ins(examples, tensors)
        program, obstacles = export(compute_loss, model, loss, inputs, has_batch)
        for marked in dict.fromkeys([tuple(has_batch), (False,) * len(inputs)]):
            imported, calls = _Translation(program, tensors, inputs, list(marked), real).finish(lambda y: y.term or y)
            if imported and not obstacles:
                return imported
    raise _refuse(obstacles, calls)


def _first_tensor(outputs: Any) -> Tensor:
    if isinstance(outputs, Mapping):
        outputs = outputs["logits"] if "logits" in outputs else list(outputs.values())
    if isinstance(outputs, list | tuple) and outputs:
        return _first_tensor(outputs[0])
    if not isinstance(outputs, Tensor):
        raise InputError(f"the model must return a tensor, or several, but it returns {type(outputs).__name__}")
    return outputs


def _axis_after(view: Value, axis: int) -> int | None:
    """Where a view has an axis of the value that it shows, if it keeps that whole."""
    operation, x, *options = view.made_by
    if operation == "permute":
        return int(options[0].index(axis))
    span = math.prod(x.shape[:axis]), x.shape[axis]
    if operation == "reshape":
        return next((n for n in range(view.rank) if (math.prod(view.shape[:n]), view.shape[n]) == span), None)
    return axis if view.shape[axis] == x.shape[axis] else None


def _as_activation(y: Value) -> tuple[Value, int | None] | None:
    """If `y` is a view of a sigmoid or a softmax: the same view of the logits, and the softmax's axis in it."""
    match y.made_by:
        case ("sigmoid", Value() as logits, _):
            return logits, None
        case ("softmax", Value() as logits, int(along)) if y.rank > 0:
            return logits, along % y.rank
        case ("reshape" | "permute" | "slice" | "detach" as name, Value() as x, *options) if found := _as_activation(x):
            logits, axis = found
            if axis is None or (axis := _axis_after(y, axis)) is not None:
                return emit(name, logits, *options, shape=y.shape, kind=logits.kind, place=y.place), axis
    return None


def _one_sample(y: Value) -> Value:
    if y.place != Place(0) or y.shape[0] != Listing.current.get().batch:
        raise UnsupportedError("the model's output must have the samples on its first axis")
    shape = y.shape[1:] or (1,)
    # The library knows that outputs are probabilities only if their sigmoid or softmax is the last call.
    activation = _as_activation(y)
    x, axis = activation or (y, None)
    x = emit("reshape", x, (*shape[:-1], -1), shape=shape, place=None)  # which a new head may change
    if activation is None:
        return x
    return emit_like("sigmoid", x) if axis is None else emit_like("softmax", x, max(axis - 1, 0))


def import_model(model: nn.Module, tensors: ModuleTensors, examples: list[Tensor], real: torch.dtype) -> Imported:
    """A forward pass for any size of batch, which ends with the model's first output."""
    has_batch = [True] * len(examples)
    with _plain_pytorch():
        batches = [_stand_ins(examples, tensors, size) for size in (2, 3)]
        program, obstacles = export(lambda inputs: _first_tensor(model(*inputs)), model, None, batches[0], has_batch)
        ranges = program.range_constraints.values()
        is_general = ranges and all(sizes.upper >= 1 << 14 for sizes in ranges)
        (first, calls), (second, _) = (
            _Translation(program, tensors, inputs, has_batch, real).finish(_one_sample)
            for inputs in (batches if is_general else batches[:1] * 2)
        )
    if first is None or obstacles:
        raise _refuse(obstacles, calls)
    if not is_general or second is None or first.forward_pass != second.forward_pass:
        raise UnsupportedError(
            "what the model computes depends on the size of the batch, which a saved one leaves open"
        )
    return first
