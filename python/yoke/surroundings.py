"""What a step's code reads apart from its arguments and the modules' own attributes, such as an annealed weight."""

import dis
import functools
import site
import sysconfig
from collections.abc import Callable, Hashable, Iterable
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from yoke.watching import Reading, is_plain

_LIBRARIES = (*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib"), *torch.__path__)
_PYTORCHS_OWN = set(dir(nn.Module())) - {"training"}


@functools.lru_cache(4096)
def _names_in(code: CodeType) -> tuple[frozenset[str], frozenset[str]]:
    """The globals that it reads, and whatever may be an attribute or a key."""
    inner = [_names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    own_globals = {line.argval for line in dis.get_instructions(code) if line.opname == "LOAD_GLOBAL"}
    members = {*code.co_names, *(constant for constant in code.co_consts if isinstance(constant, str))}
    return frozenset(own_globals.union(*(g for g, _ in inner))), frozenset(members.union(*(m for _, m in inner)))


def _is_library(value: object) -> bool:
    return isinstance(value, ModuleType) and (vars(value).get("__file__") or "").startswith(_LIBRARIES)


def _content_of(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # it has not been assigned yet
        return None


class Surroundings:
    """Follows the names in the code of the forward passes and the loss: globals, closures, and their members."""

    def __init__(self, modules: list[nn.Module], loss: object) -> None:
        self._trained = set(map(id, modules))
        self._readers: list[tuple[str, Callable[[], object]]] = []
        self._seen: set[tuple[int, object]] = set()
        for module in modules:
            self._follow_class_member(module, "forward")
            for hook in (*module._forward_pre_hooks.values(), *module._forward_hooks.values()):
                self._follow(hook, ())
        self._follow(loss, ())
        self._readings = [Reading.of(read()) for _, read in self._readers]

    def settings(self) -> Hashable:
        return tuple(self._readings)

    def changed(self) -> list[str]:
        pairs = zip(self._readers, self._readings, strict=True)
        return [name for (name, read), old in pairs if Reading.of(read()) != old]

    def accept_first_values(self) -> None:
        """After a forward pass, which may have filled in a setting that was None."""
        pairs = zip(self._readers, self._readings, strict=True)
        self._readings = [
            Reading.of(read()) if old == Reading.of(None) and is_plain(read()) else old for (_, read), old in pairs
        ]

    def _is_new(self, holder: object, key: object) -> bool:
        count = len(self._seen)
        self._seen.add((id(holder), key))
        return len(self._seen) > count

    def _watch(self, holder: object, name: str, read: Callable[[], object], members: Iterable[str]) -> None:
        if self._is_new(holder, name):
            self._readers.append((name, read))
        self._follow(read(), members)

    def _follow(self, value: object, members: Iterable[str]) -> None:
        if isinstance(value, nn.Module):
            for module in value.modules():
                self._follow_class_member(module, "forward")
        elif isinstance(value, MethodType):
            self._follow_function(value.__func__, value.__self__)
        elif isinstance(value, functools.partial):
            for part in (value.func, *value.args, *value.keywords.values()):
                self._follow(part, members)
        elif isinstance(value, FunctionType):
            self._follow_function(value, None)
        elif not isinstance(value, Tensor) and self._is_new(value, members) and not _is_library(value):
            self._follow_class_member(value, "__call__")
            entries: Any = value if isinstance(value, dict) else getattr(value, "__dict__", {})
            for name in sorted(filter(entries.__contains__, members)):
                self._watch(value, name, functools.partial(entries.get, name), members)

    def _follow_class_member(self, owner: object, name: str) -> None:
        kind = next((kind for kind in type(owner).__mro__ if name in vars(kind)), None)
        member = kind and vars(kind)[name]
        if is_plain(member):
            self._watch(kind, name, functools.partial(getattr, kind, name), ())
        self._follow_function(member.fget if isinstance(member, property) else member, owner)

    def _follow_function(self, function: Any, owner: object) -> None:
        if not isinstance(function, FunctionType) or not self._is_new(function, id(owner)):
            return
        self._follow_function(getattr(function, "__wrapped__", None), owner)
        code = function.__code__
        global_names, members = _names_in(code)
        if not code.co_filename.startswith(_LIBRARIES):
            for name in sorted(global_names & function.__globals__.keys()):
                self._watch(function.__globals__, name, functools.partial(function.__globals__.get, name), members)
            for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
                self._watch(cell, name, functools.partial(_content_of, cell), members)
        own: Any = getattr(owner, "__dict__", {})
        for name in sorted(members - _PYTORCHS_OWN if isinstance(owner, nn.Module) else members):
            self._follow_class_member(owner, name)
            if name not in own:
                continue
            # A Snapshot sees it when a trained module's attribute is replaced, but not when its numbers change.
            has_numbers = isinstance(own[name], np.ndarray) or (isinstance(own[name], list) and is_plain(own[name]))
            if id(owner) not in self._trained or has_numbers:
                self._watch(owner, name, functools.partial(own.get, name), members)
            else:
                self._follow(own[name], members)
