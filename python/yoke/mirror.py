"""Yoke's copy of a module's tensors and of its optimiser's state."""

import json
from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim import Optimizer

from yoke import _core, optimizers
from yoke.errors import InputError
from yoke.tensors import ModuleTensors, on_host, overlapping, refuse_overlaps

Trained = dict[str, tuple[_core.Rule, int]]


def _stamp(tensor: Tensor) -> tuple[int, int]:
    """Changes with every write that PyTorch knows of. It does not know of one through `.data`."""
    return tensor._version, tensor.data_ptr()


class Mirror:
    def __init__(
        self, tensors: ModuleTensors, optimizer: Optimizer, trained: Trained, dtype: str, clip_norm: float | None
    ) -> None:
        refuse_overlaps(tensors.by_name.items(), trained)
        self.tensors, self.trained, self.dtype = tensors, trained, dtype
        self.real = torch.float64 if dtype == "f64" else torch.float32
        self.training = _core.Training(json.dumps({"tensors": tensors.listed()}), dtype, trained, clip_norm)
        self._optimizer = optimizer
        self._written = set(trained)  # by steps
        # Of PyTorch's tensors, when they last agreed with Yoke's. Yoke's may be more precise.
        self._checksums: dict[str, int] = {}
        self._stamps: dict[str, tuple[int, int]] = {}

    def expect_writes(self, names: set[str], constants: Iterable[tuple[str, Tensor]]) -> None:
        """By a plan that has folded those constants in."""
        refuse_overlaps([*self.tensors.by_name.items(), *constants], self._written | names)
        self._written.update(names)

    def upload(self) -> None:
        """Takes over whatever the program has changed since `download`."""
        refuse_overlaps(self.tensors.by_name.items(), self._written)
        for name, tensor in self.tensors.by_name.items():
            self._upload(name, tensor)
        for name, (rule, group) in self.trained.items():
            parameter = self.tensors.by_name[name]
            updates, state = optimizers.read_state(self._optimizer, parameter, rule, group)
            self.training.set_updates(name, updates)
            for key, value in state.items():
                if isinstance(value, Tensor):
                    self._upload(f"{name}.{key}", value)
                elif value != 0 or f"{name}.{key}" in self._checksums:  # Yoke's own starts as zeros
                    self._upload(f"{name}.{key}", torch.full(parameter.shape, value, dtype=self.real))

    def upload_edits(self) -> bool:
        """The same between steps. False if the program has changed a stale tensor, or made another share it."""
        edited = [name for name, tensor in self.tensors.by_name.items() if _stamp(tensor) != self._stamps[name]]
        for name in edited:
            if name not in self._written:
                self._upload(name, self.tensors.by_name[name])
        return self._written.isdisjoint(edited) and not (
            edited and overlapping(self.tensors.by_name.items(), self._written)
        )

    def download(self) -> None:
        """Writes the steps' results to PyTorch's tensors. Then raises InputError if the steps have missed an edit."""
        self.training.wait()
        self.upload_edits()
        missed = [
            n for n, tensor in self.tensors.by_name.items() if _core.checksum(on_host(tensor)) != self._checksums[n]
        ]
        for name in self._written:
            self._download(name, self.tensors.by_name[name])
        for name, (rule, group) in self.trained.items():
            parameter, updates = self.tensors.by_name[name], self.training.updates(name)
            for key, tensor in optimizers.state_to_write(self._optimizer, parameter, rule, group, updates).items():
                self._download(f"{name}.{key}", tensor)
        if missed:
            others = f" and {len(missed) - 1} more" if len(missed) > 1 else ""
            raise InputError(
                f"{missed[0]}{others} changed between steps, which went on from Yoke's own copy; the module now holds "
                "what they trained. Call trainer.sync() before you change a weight"
            )

    def _upload(self, name: str, tensor: Tensor) -> None:
        values = on_host(tensor)
        checksum = _core.checksum(values)
        if checksum != self._checksums.get(name):
            self.training.write(name, values)
        self._checksums[name], self._stamps[name] = checksum, _stamp(tensor)

    def _download(self, name: str, tensor: Tensor) -> None:
        values = torch.empty(tensor.shape, dtype=self.real if tensor.is_floating_point() else torch.int64, device="cpu")
        self.training.read(name, values)
        tensor.detach().copy_(values)
        self._checksums[name], self._stamps[name] = _core.checksum(on_host(tensor)), _stamp(tensor)
