"""Noticing what a program does to a module and an optimiser while Yoke holds their newest values."""

import contextlib
import functools
import itertools
import signal
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

# Whatever calls, copies, pickles, converts, saves or loads one of the two goes through one of these.
_READERS = ("_call_impl", "forward", "__getstate__", "_apply", "state_dict", "load_state_dict")
_MEMBERS = ("_modules", "_parameters", "_buffers", "_forward_hooks", "_forward_pre_hooks", "_backward_hooks")
# PyTorch's own attributes, and the lists in which a recurrent layer repeats its parameters.
_NO_SETTINGS = {*vars(nn.Module()), "_flat_weights", "_flat_weight_refs"} - {"training"}
_SERIALS, _NEXT_SERIAL = WeakIdKeyDictionary(), itertools.count()


class Tripwire:
    """While it is set, it calls `action` before anything reads the watched objects. `action` must clear it."""

    def __init__(self, action: Callable[[], None]) -> None:
        self._action = action
        self._hidden: list[tuple[object, str, Any]] = []  # with the instance's own attribute, or None

    @property
    def is_set(self) -> bool:
        return bool(self._hidden)

    def set(self, watched: Iterable[object]) -> None:
        for owner in watched:
            for name in _READERS:
                if hasattr(owner, name):
                    self._hidden.append((owner, name, vars(owner).get(name)))
                    vars(owner)[name] = self._tripping(owner, name)

    def clear(self) -> None:
        while self._hidden:
            owner, name, own = self._hidden.pop()
            if getattr(vars(owner).get(name), "tripwire", None) is not self:
                continue  # the program has put something else there
            del vars(owner)[name]
            if own is not None:
                vars(owner)[name] = own

    def _tripping(self, owner: object, name: str) -> Callable[..., Any]:
        original = getattr(owner, name)

        @functools.wraps(original)
        def trip(*args: Any, **kwargs: Any) -> Any:
            if self.is_set:
                self._action()
            return original(*args, **kwargs)

        vars(trip).update(tripwire=self, hidden=vars(owner).get(name))
        return trip


def _without_tripwires(attribute: Any) -> Any:
    while isinstance(getattr(attribute, "tripwire", None), Tripwire):
        attribute = attribute.hidden
    return attribute


def is_plain(value: object) -> bool:
    if isinstance(value, tuple | list):
        return all(map(is_plain, value))
    return isinstance(value, bool | int | float | str)


@dataclass(frozen=True)
class Reading:
    """Equal for equal plain values and arrays, and otherwise only for one object, though another may get its id."""

    key: Hashable
    kept: object = field(default=None, compare=False)

    @staticmethod
    def of(value: object) -> "Reading":
        if is_plain(value) or isinstance(value, np.number | np.bool_):
            return Reading((type(value), repr(value)))
        if isinstance(value, np.ndarray):
            return Reading((value.shape, value.dtype, hash(value.tobytes())))
        if isinstance(value, Tensor | nn.Module):  # which may be too large to keep alive
            return Reading(("serial", _SERIALS.setdefault(value, next(_NEXT_SERIAL))))
        return Reading(id(value), value)


class Snapshot:
    """The attributes and members of some modules at one moment."""

    def __init__(self, modules: list[nn.Module]) -> None:
        live = [vars(module) for module in modules] + [getattr(m, name) for m in modules for name in _MEMBERS]
        self._live, self._copies = live, [dict(entries) for entries in live]

    def is_current(self) -> bool:
        """Quick enough for every step, since lists and dicts compare by identity first."""
        try:
            return self._live == self._copies
        except (RuntimeError, ValueError):  # another tensor or array has taken the place of one
            return False


def settings_of(modules: list[nn.Module]) -> Hashable:
    """What a forward pass may depend on apart from tensors' values, such as the modes and the rates of dropout."""

    def of(module: nn.Module) -> Hashable:
        own = [
            (name, value) for name, value in vars(module).items() if name not in _NO_SETTINGS and name not in _READERS
        ]
        own += [(name, _without_tripwires(vars(module).get(name))) for name in _READERS]
        members = [entry for name in _MEMBERS for entry in getattr(module, name).items()]
        return tuple((key, Reading.of(value)) for key, value in own + members)

    return tuple(map(of, modules))


@contextlib.contextmanager
def interrupts_deferred() -> Iterator[None]:
    """Holds Ctrl-C back until the block has ended."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGINT) is None:
        yield
        return
    pressed: list[int] = []
    handler = signal.signal(signal.SIGINT, lambda number, _: pressed.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if pressed:
            signal.raise_signal(signal.SIGINT)
