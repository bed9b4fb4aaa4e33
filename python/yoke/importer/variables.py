"""Tensors as the module sees them: writing to one in place changes its views, and writing to a view changes it."""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import torch
from torch import Tensor

from yoke.importer.value import Constant, Place, Unsupported, Value, batch_size

Content: TypeAlias = Value | Tensor  # a Tensor is a constant


class Variable:
    """`derive` gives a view's content from that of its `base`. `batch_axis` is where the export saw the batch."""

    def __init__(
        self,
        content: Content,
        dtype: torch.dtype,
        batch_axis: int | None,
        base: "Variable | None" = None,
        derive: Callable[[Content], Content] = lambda content: content,
    ) -> None:
        self.dtype, self.batch_axis, self._base, self._derive = dtype, batch_axis, base, derive
        self._root: Variable = base._root if base else self
        self.writes = 0  # of a root: to it, or to a view of it
        self._content: Content | Callable[[], Content] = content
        self._seen_writes = self._root.writes
        self._constant: Constant | None = None

    def read(self) -> Content:
        return self._now()()

    def as_value(self) -> Value:
        content = self.read()
        if isinstance(content, Value):
            return content
        if self._constant is None or self._constant.tensor is not content:
            self._constant = _placed(content, self.batch_axis)
        return self._constant

    def write(self, new: Content) -> None:
        self._store(lambda: new)
        self._root.writes += 1
        self._content, self._seen_writes = new, self._root.writes

    def _now(self) -> Callable[[], Content]:
        """The content of this moment. It is computed only if it is needed, as a view's base seldom is."""
        if self._base and self._seen_writes != self._root.writes:
            base = self._base._now()
            self._content, self._seen_writes = functools.cache(lambda: self._derive(base())), self._root.writes
        content = self._content
        return content if callable(content) else lambda: content

    def _store(self, new: Callable[[], Content]) -> None:
        if self._base is None:
            self._content = new
            return
        base, axis = self._base._now(), self._base.batch_axis
        self._base._store(functools.cache(lambda: self._put_back(base(), axis, new())))

    def _put_back(self, base: Content, batch_axis: int | None, new: Content) -> Content:
        if isinstance(base, Tensor) and isinstance(new, Tensor):
            positions: Any = self._derive(torch.arange(base.numel()).reshape(base.shape))
            return base.flatten().index_put((positions.long(),), new.to(base.dtype)).reshape(base.shape)
        whole = base if isinstance(base, Value) else _placed(base, batch_axis)
        view, part = self._derive(whole), new if isinstance(new, Value) else _placed(new, self.batch_axis)
        while view is not whole:
            if not isinstance(view, Value) or view.view_of is None:
                raise Unsupported("in place, on a view that skips or repeats elements")
            view, put_back = view.view_of
            part = put_back(part)
        return part


def _placed(tensor: Tensor, axis: int | None) -> Constant:
    """With the batch where the export saw it, if the tensor is the same for every sample there."""
    constant = Constant(tensor)
    if axis is None or tensor.numel() == 0:
        return constant
    each = tensor.shape[axis] // batch_size()
    return next(filter(None, (constant.at(Place(axis, outer)) for outer in range(1, each + 1))), constant)
