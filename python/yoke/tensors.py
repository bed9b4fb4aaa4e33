"""A module's parameters and buffers, under the names that Yoke knows them by."""

from collections.abc import Container, Iterable, Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from yoke.errors import UnsupportedError

_STORED_TYPES = {torch.uint8: "u8", torch.int32: "i32", torch.int64: "i64", torch.bool: "bool"}


def on_host(tensor: Tensor, real: torch.dtype | None = None, is_batch: bool = False) -> Tensor:
    """The tensor as the extension module takes it. It is copied only if it must be."""
    if tensor.is_complex() or tensor.is_quantized or tensor.is_meta or tensor.layout != torch.strided:
        raise UnsupportedError(f"Yoke takes dense tensors of real numbers, not {tensor.type()} on {tensor.device}")
    if tensor.is_floating_point():
        dtype = real or (torch.float64 if tensor.dtype == torch.float64 else torch.float32)
    else:
        dtype = tensor.dtype if tensor.dtype in _STORED_TYPES else torch.int64
    if tensor.is_cuda and is_batch:  # from which pageable memory takes ten times as long
        return torch.empty(tensor.shape, dtype=dtype, device="cpu", pin_memory=True).copy_(tensor.detach().contiguous())
    return tensor.detach().to("cpu", dtype).contiguous()


def _extent(tensor: Tensor) -> int:
    """The bytes from its first element to the end of its last."""
    last = sum((n - 1) * stride for n, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return int((last + 1) * tensor.element_size())


def _addresses(tensor: Tensor) -> Any:
    """An array at the tensor's addresses, which may be a GPU's, so it must not be read."""
    size = tensor.element_size()
    layout = {"shape": tuple(tensor.shape), "strides": tuple(size * stride for stride in tensor.stride())}
    interface = {"version": 3, "typestr": f"|V{size}", "data": (tensor.data_ptr(), True), **layout}
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def overlapping(named: Iterable[tuple[str, Tensor]], changing: Container[str]) -> list[str]:
    """The names of two tensors that share bytes, of which one is `changing`. Views that only interleave do not."""
    dense = [(name, x) for name, x in named if x.layout == torch.strided and not x.is_meta and x.numel() > 0]
    reaching: list[tuple[str, Tensor]] = []
    for name, x in sorted(dense, key=lambda entry: entry[1].data_ptr()):
        reaching = [(other, y) for other, y in reaching if y.data_ptr() + _extent(y) > x.data_ptr()]
        for other, y in reaching:
            matters = x.device == y.device and (name in changing or other in changing)
            if matters and np.shares_memory(_addresses(x), _addresses(y)):
                return sorted([name, other])
        reaching.append((name, x))
    return []


def refuse_overlaps(named: Iterable[tuple[str, Tensor]], changing: Container[str]) -> None:
    if names := overlapping(named, changing):
        raise UnsupportedError(
            f"{' and '.join(names)} share memory that training changes, but Yoke would keep a copy of each. Tie "
            "weights with `b.weight = a.weight`, take a view such as `a.weight.t()` in `forward`, or `clone()` one"
        )


def _state_of(module: nn.Module, prefix: str) -> Iterator[tuple[str, Tensor]]:
    yield from module.named_parameters(prefix, remove_duplicate=False)
    for path, owner in module.named_modules(prefix=prefix, remove_duplicate=False):
        for name, buffer in owner.named_buffers(recurse=False, remove_duplicate=False):
            if name not in owner._non_persistent_buffers_set:
                yield f"{path}.{name}" if path else name, buffer


class ModuleTensors:
    """Those of a model's state dict, then those of a loss that is a module, then any further trained ones."""

    def __init__(self, model: nn.Module, loss: object = None, further: Iterable[Tensor] = ()) -> None:
        named = list(_state_of(model, ""))
        if isinstance(loss, nn.Module):
            named += _state_of(loss, "(loss)")
        named += ((f"(further).{number}", tensor) for number, tensor in enumerate(further))

        self.by_name: dict[str, Tensor] = {}
        self.names: dict[int, str] = {}  # by id
        self.tied: dict[str, str] = {}  # further names, each with the first
        for name, tensor in named:
            if nn.parameter.is_lazy(tensor):
                raise UnsupportedError(f"{name} has no shape yet; call the module once, so that it makes its weights")
            if id(tensor) in self.names:
                self.tied[name] = self.names[id(tensor)]
            elif tensor.numel() > 0:
                self.by_name[name], self.names[id(tensor)] = tensor, name
        self.shapes = [tensor.shape for tensor in self.by_name.values()]
        self._filters = {
            id(module._parameters.get("weight"))
            for module in model.modules()
            if isinstance(module, nn.modules.conv._ConvNd)
        }

    def precision(self) -> str:
        """The `--dtype` that suits the parameters, and what PyTorch has been allowed to round to TF32."""
        dtypes = {tensor.dtype for tensor in self.by_name.values() if isinstance(tensor, nn.Parameter)}
        if torch.float64 in dtypes or torch.bfloat16 in dtypes:
            return "f64" if torch.float64 in dtypes else "bf16"
        if torch.backends.cudnn.conv.fp32_precision != "tf32":
            return "f32"
        return "tf32" if torch.backends.cuda.matmul.fp32_precision == "tf32" else "auto"

    def typical(self) -> Tensor:
        """A tensor with the device and the type that the module's inputs should have."""
        return next((tensor for tensor in self.by_name.values() if tensor.is_floating_point()), torch.empty(0))

    def listed(self) -> list[dict[str, Any]]:
        """As a listing declares them."""
        return [{"name": name, "shape": list(t.shape), **self._kind_of(t)} for name, t in self.by_name.items()]

    def _kind_of(self, tensor: Tensor) -> dict[str, str]:
        if not tensor.is_floating_point():
            return {"kind": "buffer", "dtype": _STORED_TYPES.get(tensor.dtype, "i64")}
        if isinstance(tensor, nn.Parameter) or tensor.requires_grad:
            return {"kind": "filters" if id(tensor) in self._filters else "parameter"}
        return {"kind": "buffer", "dtype": "f32"}
