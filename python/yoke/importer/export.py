"""Gets a graph of ATen operators from torch.export, and refuses what that graph would silently leave out."""

import contextlib
import io
import pickle
import random
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch import Tensor, nn
from torch._dynamo.exc import UncapturedHigherOrderOpError
from torch.export import Dim, ExportedProgram
from torch.fx._lazy_graph_module import _use_lazy_graph_module
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

from yoke.errors import UnsupportedError
from yoke.importer import attributes
from yoke.importer.recurrences import restore_recurrences, stand_in_for


@dataclass
class _Findings:
    """What one run of the forward pass does besides its graph."""

    obstacles: list[str] = field(default_factory=list)
    assigned: attributes.Values = field(default_factory=dict)
    read: set[attributes.Attribute] = field(default_factory=set)  # whose tensors it uses, as it finds them
    from_batch: set[attributes.Attribute] = field(default_factory=set)  # whose new tensors depend on the inputs


class _Wrapper(nn.Module):
    """Owns the model and the loss, so that the export finds their tensors."""

    def __init__(self, compute: Callable[[list[Tensor]], Tensor], model: nn.Module, loss: object) -> None:
        super().__init__()
        self.model, self.loss = model, loss if isinstance(loss, nn.Module) else None
        self._compute, self.findings = compute, _Findings()
        self._trained = {weight.data_ptr() for weight in model.parameters() if weight.requires_grad}

    def forward(self, inputs: list[Tensor]) -> Tensor:
        found, before = self.findings, attributes.attributes_of(self)
        with _Spy(found.obstacles.append, inputs, self._trained) as spy:
            result = self._compute(inputs)
        found.assigned = attributes.take_back_assignments(self, before)
        found.read = attributes.holding(before, spy.operands)
        found.from_batch = attributes.holding(found.assigned, spy.from_batch)
        return result


def _where(frames: Sequence[traceback.FrameSummary]) -> str:
    """The innermost of the frames that is neither PyTorch's tracing nor Yoke's."""
    tools = str(Path(torch.__file__).parent), str(Path(__file__).parents[1]), "<"
    layers = str(Path(nn.__file__).parent / "modules")
    own = [
        f for f in frames if not f.filename.startswith(tools) or (f.filename.startswith(layers) and f.name == "forward")
    ]
    return f"{own[-1].filename}:{own[-1].lineno}, `{own[-1].line}`" if own else "an unknown place"


class _Spy(TorchFunctionMode):
    """Sees the module's calls first, to note or replace those that the export would lose or be slow at."""

    def __init__(self, note: Callable[[str], None], inputs: list[Tensor], trained: set[int]) -> None:
        super().__init__()
        self._note = note
        self._trained = trained  # the addresses of the parameters that have gradients
        self._last_draw: Any = None  # for LayerDrop, whose outcome is known if it is off
        self.operands: set[int] = set()  # their ids
        self.from_batch = {id(x): x for x in inputs}  # kept, so that no other tensor gets their ids

    def __torch_function__(self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        operands = attributes.tensors_in((args, kwargs))
        self.operands.update(map(id, operands))
        if function == Tensor.data.__set__:
            if attributes.can_overwrite(*args):
                args[0].detach().copy_(args[1].detach())
            else:
                self._note(f"new data of another shape or type for a tensor, at {_where(traceback.extract_stack())}")
            return None
        if function is Tensor.register_hook:
            self._note(f"a gradient hook, at {_where(traceback.extract_stack())}")
        compares_draw = function in (Tensor.lt, Tensor.__lt__) and args[0] is self._last_draw and args[0].dim() == 0
        if compares_draw and isinstance(args[1], int | float) and args[1] <= 0:
            return False
        if any(map(self._is_detached_weight, operands)):  # the export would not tell it from the weight itself
            args, kwargs = pytree.tree_map_only(self._is_detached_weight, Tensor.detach, (args, kwargs))
        result = stand_in_for(function, args)(*args, **(kwargs or {}))
        if function is torch.rand:
            self._last_draw = result
        if any(id(x) in self.from_batch for x in _sources(getattr(function, "__name__", ""), operands)):
            self.from_batch |= {id(y): y for y in attributes.tensors_in(operands[0] if result is None else result)}
        return result

    def _is_detached_weight(self, x: object) -> bool:
        with torch._C.DisableTorchFunction():
            return type(x) is Tensor and not x.requires_grad and x.data_ptr() in self._trained


def _sources(function: str, operands: list[Tensor]) -> list[Tensor]:
    """Those whose values count, and not only their shapes, types or devices."""
    if function.startswith("new_") or function.endswith("_like"):
        return []
    return operands[:1] if function == "to" or function.endswith("_as") else operands


@contextlib.contextmanager
def _noting_own_backward_passes(note: Callable[[str], None]) -> Iterator[None]:
    """The export keeps only the forward pass of an autograd.Function."""
    original = torch.autograd.Function.apply.__func__

    def apply(function: Any, /, *args: Any, **kwargs: Any) -> Any:
        has_gradient = torch.is_grad_enabled() and any(isinstance(x, Tensor) and x.requires_grad for x in args)
        if has_gradient and function.__module__ != "torch.utils.checkpoint":  # which only saves memory
            note(f"{function.__name__}, which has a backward pass of its own, at {_where(traceback.extract_stack())}")
        return original(function, *args, **kwargs)

    with mock.patch.object(torch.autograd.Function, "apply", classmethod(apply)):
        yield


def _hooks_on_gradients(root: nn.Module) -> Iterator[str]:
    for name, module in root.named_modules():
        if module._backward_hooks or module._backward_pre_hooks:
            yield f"a backward hook on {name.removeprefix('model.')}"
    for name, parameter in root.named_parameters():
        if parameter._backward_hooks or parameter._post_accumulate_grad_hooks:
            yield f"a gradient hook on {name.removeprefix('model.')}"


def _pythons_random_state() -> bytes:
    return pickle.dumps((random.getstate(), np.random.get_state()))


def _trace(wrapper: _Wrapper, inputs: list[Tensor], has_batch: list[bool]) -> tuple[ExportedProgram, _Findings]:
    found = wrapper.findings = _Findings()
    printed = io.StringIO()
    try:
        with (
            warnings.catch_warnings(),
            # Nothing reads the nodes' stack traces or the graph's Python source, and each takes a tenth of the time.
            mock.patch.object(torch.fx.config, "do_not_emit_stack_traces", True, create=True),
            _use_lazy_graph_module(True),
            contextlib.redirect_stderr(printed),  # where a failed export prints its whole graph
            _noting_own_backward_passes(found.obstacles.append),
            attributes.keeping_containers(wrapper),
        ):
            warnings.filterwarnings("ignore", module=r"torch\.(export|_export|utils\._pytree|fx)|copyreg|contextlib")
            shapes = [{0: Dim.AUTO} if marked else None for marked in has_batch]
            program = torch.export.export(wrapper, (inputs,), dynamic_shapes=(shapes,), strict=False)
    except (GuardOnDataDependentSymNode, UncapturedHigherOrderOpError) as error:  # the second is for torch.cond
        raise UnsupportedError(
            f"the module's control flow depends on data at {_where(traceback.extract_tb(error.__traceback__))}; "
            "Yoke plans a step before it sees any, so compute both sides and choose with torch.where"
        ) from None
    restore_recurrences(program.graph_module)
    sys.stderr.write(printed.getvalue())
    return program, found


def _state_among(first: _Findings, second: _Findings, graphs_differ: bool) -> list[attributes.Attribute]:
    """Of the attributes that two steps assign. The others are caches of constants, or notes that no step reads."""
    if graphs_differ and not attributes.tensors_in(first.assigned):
        return list(first.assigned)
    counters = {attribute for attribute, value in second.assigned.items() if not attributes.tensors_in(value)}
    return sorted(counters | (second.read & {*second.assigned, *first.from_batch}))


def export(
    compute: Callable[[list[Tensor]], Tensor],
    model: nn.Module,
    loss: object,
    inputs: list[Tensor],
    has_batch: list[bool],
) -> tuple[ExportedProgram, list[str]]:
    """The graph, whose shapes hold a symbol for the batch, and what it does not show of the module."""
    wrapper, state = _Wrapper(compute, model, loss), _pythons_random_state()
    program, first = _trace(wrapper, inputs, has_batch)
    obstacles = [*_hooks_on_gradients(wrapper), *first.obstacles]
    if _pythons_random_state() != state:
        obstacles.append("random numbers from Python or NumPy, which would be the same at every step; use torch.rand")
    if first.assigned:
        with attributes.as_after_a_step(wrapper, first.assigned):
            later, second = _trace(wrapper, inputs, has_batch)
        obstacles += [
            f"{attribute}, which one step leaves for the next; make it a buffer of the state dict, with a fixed shape"
            for attribute in _state_among(first, second, str(later.graph) != str(program.graph))
        ]
    return program, obstacles
