"""A step's arguments, parted into the tensors, which are its inputs, and the rest, which its plan is made for."""

import io
import pickle
from collections.abc import Hashable, Iterator
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from yoke.errors import UnsupportedError
from yoke.watching import Reading, settings_of

_NEVER_COPIED = type, FunctionType, BuiltinFunctionType, ModuleType, nn.Module, nn.Parameter


def _as_input(value: object) -> Tensor | None:
    if isinstance(value, np.ndarray) and value.dtype.kind in "biufc":
        return torch.from_numpy(np.array(value, order="C"))
    return value if isinstance(value, Tensor) else None


class _Opened(pickle.Pickler):
    """An argument without its tensors. Pickling finds them in any kind of object, and describes all else in it."""

    def __init__(self, value: object) -> None:
        super().__init__(file := io.BytesIO())
        self.tensors: list[Tensor] = []
        self._value = value
        self._kept: list[object] = []
        try:
            self.dump(value)
        except (pickle.PicklingError, TypeError, AttributeError, RuntimeError) as error:
            raise UnsupportedError(
                f"Yoke cannot look for tensors in the argument of type {type(value).__name__} ({error}); pass what the "
                "step needs of it directly, or in a list or a dict"
            ) from None
        self._pickled = file.getvalue()

    def key(self) -> Hashable:
        modules = [module for root in self._kept if isinstance(root, nn.Module) for module in root.modules()]
        return self._pickled, tuple(map(Reading.of, self._kept)), settings_of(modules)

    def persistent_id(self, value: object) -> int | None:
        if isinstance(value, _NEVER_COPIED) or type(value) is object:
            self._kept.append(value)
            return len(self._kept) - 1
        if (tensor := _as_input(value)) is None:
            return None
        self.tensors.append(tensor)
        return -1

    def reducer_override(self, value: Any) -> Any:
        # It also holds its tokenizer's notes on the texts, which would make each batch cost a plan.
        return (type(value), (value.data,)) if type(value).__name__ == "BatchEncoding" else NotImplemented

    def holding(self, tensors: Iterator[Tensor]) -> object:
        kept = self._kept

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, position: int) -> object:
                return next(tensors) if position < 0 else kept[position]

        return Unpickler(io.BytesIO(self._pickled)).load() if self.tensors else self._value


class Arguments:
    """Those with equal keys differ only in the values of their `tensors`."""

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        leaves, self._structure = pytree.tree_flatten((args, kwargs))
        self._leaves = [_Opened(leaf) if (tensor := _as_input(leaf)) is None else tensor for leaf in leaves]
        self.tensors = [x for leaf in self._leaves for x in (leaf.tensors if isinstance(leaf, _Opened) else [leaf])]

    def key(self) -> Hashable:
        others = tuple(leaf.key() if isinstance(leaf, _Opened) else None for leaf in self._leaves)
        return self._structure, others, tuple((x.shape, x.dtype) for x in self.tensors)

    def holding(self, tensors: list[Tensor]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The positional and the keyword arguments, with other tensors."""
        given = iter(tensors)
        leaves = [leaf.holding(given) if isinstance(leaf, _Opened) else next(given) for leaf in self._leaves]
        args, kwargs = pytree.tree_unflatten(leaves, self._structure)
        return args, kwargs
