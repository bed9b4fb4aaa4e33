"""PyTorch learns the shapes of an LSTM's or a GRU's results by unrolling it, which for a long sequence takes minutes.

So the export sees stand-ins, which know their shapes.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch._ops import OpOverload


def _results(x: Tensor, state: Tensor | list[Tensor], *options: Any) -> tuple[Tensor, ...]:
    """Every step's output, and the last state. Their strides decide whether a later reshape is a view or a copy."""
    *_, is_bidirectional, is_batch_first = options
    parts = [state] if isinstance(state, Tensor) else state
    _, batch, units = parts[0].shape
    outputs = x.new_empty(x.shape[is_batch_first], batch, units * (1 + is_bidirectional))
    return outputs.transpose(0, 1) if is_batch_first else outputs, *(x.new_empty(part.shape) for part in parts)


def _define(name: str) -> OpOverload:
    schema = str(getattr(torch.ops.aten, name).input._schema)
    torch.library.define(f"yoke::{name}", schema[schema.index("(") :])
    torch.library.register_fake(f"yoke::{name}", _results)
    return getattr(torch.ops.yoke, name).default


_STAND_INS = {getattr(torch, name): _define(name) for name in ("lstm", "gru")}


def stand_in_for(function: Callable[..., Any], args: Sequence[Any]) -> Callable[..., Any]:
    """Any other call keeps its function, and so does a packed sequence, whose fourth argument is the weights."""
    is_plain = function in _STAND_INS and len(args) == 9 and isinstance(args[3], bool)
    return _STAND_INS[function] if is_plain else function


def restore_recurrences(root: fx.GraphModule) -> None:
    for module in root.modules():
        for node in module.graph.nodes if isinstance(module, fx.GraphModule) else ():
            if node.target in _STAND_INS.values():
                node.target = getattr(torch.ops.aten, node.target.overloadpacket.__name__).input
