"""Gets a graph of ATen operators from torch.export, and refuses what that graph would silently leave out."""

import contextlib
import io
import pickle
import random
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch import Tensor, nn
from torch.export import Dim, ExportedProgram
from torch.fx._lazy_graph_module import _use_lazy_graph_module
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode
from torch.overrides import TorchFunctionMode

from yoke.errors import UnsupportedError
from yoke.importer.recurrences import restore_recurrences, stand_in_for


class _Wrapper(nn.Module):
    """Owns the model and the loss, so that the export finds their tensors."""

    def __init__(self, compute: Callable[[list[Tensor]], Tensor], model: nn.Module, loss: object) -> None:
        super().__init__()
        self.model, self.loss = model, loss if isinstance(loss, nn.Module) else None
        self._compute, self.obstacles = compute, list[str]()

    def forward(self, inputs: list[Tensor]) -> Tensor:
        with _Spy(self.obstacles.append):
            return self._compute(inputs)


def _where(frames: Sequence[traceback.FrameSummary]) -> str:
    """The innermost of the frames that is neither PyTorch's tracing nor Yoke's."""
    tools = str(Path(torch.__file__).parent), str(Path(__file__).parents[1]), "<"
    layers = str(Path(nn.__file__).parent / "modules")
    own = [
        f for f in frames if not f.filename.startswith(tools) or (f.filename.startswith(layers) and f.name == "forward")
    ]
    return f"{own[-1].filename}:{own[-1].lineno}, `{own[-1].line}`" if own else "an unknown place"


class _Spy(TorchFunctionMode):
    """Notes the gradients that the module would change, and settles the draws of LayerDrop when that is off."""

    def __init__(self, note: Callable[[str], None]) -> None:
        super().__init__()
        self._note = note
        self._last_draw: Any = None

    def __torch_function__(self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        if function is Tensor.register_hook:
            self._note(f"a gradient hook, at {_where(traceback.extract_stack())}")
        compares_draw = function in (Tensor.lt, Tensor.__lt__) and args[0] is self._last_draw and args[0].dim() == 0
        if compares_draw and isinstance(args[1], int | float) and args[1] <= 0:
            return False
        result = stand_in_for(function, args)(*args, **(kwargs or {}))
        if function is torch.rand:
            self._last_draw = result
        return result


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


def export(
    compute: Callable[[list[Tensor]], Tensor],
    model: nn.Module,
    loss: object,
    inputs: list[Tensor],
    has_batch: list[bool],
) -> tuple[ExportedProgram, list[str]]:
    """The graph, whose shapes hold a symbol for the batch, and what it does not show of the module."""
    wrapper, printed = _Wrapper(compute, model, loss), io.StringIO()
    obstacles = wrapper.obstacles
    obstacles += _hooks_on_gradients(wrapper)
    state = _pythons_random_state()
    try:
        with (
            warnings.catch_warnings(),
            # Nothing reads the nodes' stack traces or the graph's Python source, and each takes a tenth of the time.
            mock.patch.object(torch.fx.config, "do_not_emit_stack_traces", True, create=True),
            _use_lazy_graph_module(True),
            contextlib.redirect_stderr(printed),  # where a failed export prints its whole graph
            _noting_own_backward_passes(obstacles.append),
        ):
            warnings.filterwarnings("ignore", module=r"torch\.(export|_export|utils\._pytree|fx)|copyreg|contextlib")
            shapes = [{0: Dim.AUTO} if marked else None for marked in has_batch]
            program = torch.export.export(wrapper, (inputs,), dynamic_shapes=(shapes,), strict=False)
    except GuardOnDataDependentSymNode as error:
        raise UnsupportedError(
            f"the module's control flow depends on data at {_where(traceback.extract_tb(error.__traceback__))}; "
            "Yoke plans a step before it sees any, so compute both sides and choose with torch.where"
        ) from None
    restore_recurrences(program.graph_module)
    sys.stderr.write(printed.getvalue())
    if _pythons_random_state() != state:
        obstacles.append("random numbers from Python or NumPy, which would be the same at every step; use torch.rand")
    return program, obstacles
