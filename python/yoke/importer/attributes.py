"""What a forward pass assigns to its modules. The export forgets that, though the next step may depend on it."""

import contextlib
import copy
from collections import OrderedDict, defaultdict, deque
from collections.abc import Container, Iterator
from typing import Any, NamedTuple
from unittest import mock

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from yoke.watching import is_plain

_PYTORCHS_OWN = set(vars(nn.Module()))


class Attribute(NamedTuple):
    module: str
    name: str
    is_buffer: bool

    def holder(self, root: nn.Module) -> dict[str, Any]:
        module = root.get_submodule(self.module)
        entries: dict[str, Any] = module._buffers if self.is_buffer else vars(module)
        return entries

    def __str__(self) -> str:
        return f"{self.module}.{self.name}".removeprefix("model.")


Values = dict[Attribute, Any]


def attributes_of(root: nn.Module) -> Values:
    """With copies of their lists and dicts."""
    found: Values = {}
    for path, module in root.named_modules():
        own = {name: value for name, value in vars(module).items() if name not in _PYTORCHS_OWN}
        found |= {Attribute(path, name, False): pytree.tree_map(lambda x: x, value) for name, value in own.items()}
        found |= {Attribute(path, name, True): value for name, value in module._buffers.items()}
    return found


def tensors_in(value: Any) -> list[Tensor]:
    return [leaf for leaf in pytree.tree_leaves(value) if isinstance(leaf, Tensor)]


def holding(values: Values, ids: Container[int]) -> set[Attribute]:
    """The attributes that hold a tensor with one of these ids."""
    return {attribute for attribute, value in values.items() if any(id(x) in ids for x in tensors_in(value))}


def _example(leaf: Any) -> Any:
    return leaf.node.hint if isinstance(leaf, torch.SymInt | torch.SymFloat | torch.SymBool) else leaf


def _is_data(leaf: Any) -> bool:
    """A parameter is not, since nn.LSTM and its like merely list theirs anew."""
    return leaf is None or is_plain(_example(leaf)) or (isinstance(leaf, Tensor) and not isinstance(leaf, nn.Parameter))


def _is_same(old: Any, new: Any) -> bool:
    (olds, old_structure), (news, new_structure) = pytree.tree_flatten(old), pytree.tree_flatten(new)
    return old_structure == new_structure and all(
        a is b or (type(a) is type(b) and not isinstance(a, Tensor) and a == b)
        for a, b in zip(olds, map(_example, news), strict=True)
    )


def can_overwrite(old: Any, new: Any) -> bool:
    """Whether an assignment can become a write in place, which the export does record."""
    return isinstance(old, Tensor) and isinstance(new, Tensor) and (old.shape, old.dtype) == (new.shape, new.dtype)


def take_back_assignments(root: nn.Module, before: Values) -> Values:
    """Returns the new values, apart from those of the state dict's buffers, which are written in place instead."""
    assigned: Values = {}
    writes = []
    for attribute, new in attributes_of(root).items():
        old = before.get(attribute)
        if not all(map(_is_data, pytree.tree_leaves(new))) or _is_same(old, new):
            continue
        if attribute in before:
            attribute.holder(root)[attribute.name] = old
        else:
            del attribute.holder(root)[attribute.name]
        is_saved = attribute.name not in root.get_submodule(attribute.module)._non_persistent_buffers_set
        if attribute.is_buffer and is_saved and can_overwrite(old, new):
            writes.append((before[attribute], new.detach().clone()))  # as it may be another buffer's old value
        else:
            assigned[attribute] = new
    for buffer, new in writes:
        buffer.detach().copy_(new)
    return assigned


@contextlib.contextmanager
def keeping_containers(root: nn.Module) -> Iterator[None]:
    """The export leaves copies of the modules' lists and dicts. These would miss the program's edits of its own."""
    contents: list[tuple[Any, Any]] = []

    def note(value: Any) -> bool:
        if type(value) in (list, deque, dict, OrderedDict, defaultdict):
            contents.append((value, copy.copy(value)))
        return False

    originals = [
        (vars(module), name, value)
        for module in root.modules()
        for name, value in vars(module).items()
        if name not in _PYTORCHS_OWN and not pytree.tree_structure(value, note).is_leaf()
    ]
    try:
        yield
    finally:
        for holder, name, value in originals:
            holder[name] = value
        for container, content in contents:
            container.clear()
            (container.update if isinstance(container, dict) else container.extend)(content)


@contextlib.contextmanager
def as_after_a_step(root: nn.Module, assigned: Values) -> Iterator[None]:
    """Gives the attributes their assigned values, with zeros for the traced tensors."""

    def real(leaf: Any) -> Any:
        if not isinstance(leaf, Tensor):
            return _example(leaf)
        return torch.zeros([_example(n) or 0 for n in leaf.shape], dtype=leaf.dtype, device=leaf.device)

    with contextlib.ExitStack() as stack:
        for attribute, value in assigned.items():
            stack.enter_context(mock.patch.dict(attribute.holder(root), {attribute.name: pytree.tree_map(real, value)}))
        yield
