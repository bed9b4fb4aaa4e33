"""Trains a torch.nn.Module in place, from the program's own loop."""

import contextlib
import itertools
import json
import warnings
import weakref
from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, SupportsFloat

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from yoke import _core, optimizers
from yoke.arguments import Arguments
from yoke.errors import Error, InputError
from yoke.importer import Imported, batch_of, import_step
from yoke.mirror import Mirror, Trained
from yoke.surroundings import Surroundings
from yoke.tensors import ModuleTensors, on_host
from yoke.watching import Snapshot, Tripwire, interrupts_deferred, settings_of

_MOST_PLANS = 64
_MOST_CHANGES_IN_A_ROW = 3  # without a warning
_NUMBERS = itertools.count()


class Loss:
    """The loss of a step that may still be running. Using it as a number waits for it."""

    def __init__(self, score: _core.Score) -> None:
        self._score = score

    def item(self) -> float:
        return self._score.loss()

    __float__ = item

    def detach(self) -> "Loss":
        return self

    def __add__(self, other: SupportsFloat) -> float:
        return self.item() + float(other)

    def __sub__(self, other: SupportsFloat) -> float:
        return self.item() - float(other)

    def __rsub__(self, other: SupportsFloat) -> float:
        return float(other) - self.item()

    def __neg__(self) -> float:
        return -self.item()

    def __mul__(self, other: SupportsFloat) -> float:
        return self.item() * float(other)

    def __truediv__(self, other: SupportsFloat) -> float:
        return self.item() / float(other)

    __radd__, __rmul__ = __add__, __mul__

    def __lt__(self, other: SupportsFloat) -> bool:
        return self.item() < float(other)

    def __le__(self, other: SupportsFloat) -> bool:
        return self.item() <= float(other)

    def __gt__(self, other: SupportsFloat) -> bool:
        return self.item() > float(other)

    def __ge__(self, other: SupportsFloat) -> bool:
        return self.item() >= float(other)

    def __round__(self, digits: int | None = None) -> float:
        return round(self.item(), digits)

    def __format__(self, specification: str) -> str:
        return format(self.item(), specification)

    def __repr__(self) -> str:
        return f"Loss({self.item()})"


@dataclass
class _Plan:
    number: int
    imported: Imported
    batch: int


class Trainer:
    """Runs a module's training steps on Yoke. A Trainer and its losses belong to one thread at a time.

    With a `loss`, a step computes `loss(model(*args[:-1]), args[-1])`. Without one, `model(*args, **kwargs)` must give
    the loss, or an object with `.loss`. `dtype` is "auto", "f32", "tf32", "bf16" or "f64", and by default follows the
    module's parameters and PyTorch's settings for TF32.
    `clip_norm` bounds the norm of the whole gradient.
    """

    def __init__(
        self,
        model: nn.Module,
        optimizer: Optimizer,
        loss: Callable[[Any, Any], Tensor] | None = None,
        dtype: str | None = None,
        clip_norm: float | None = None,
    ) -> None:
        self._model, self._optimizer, self._loss = model, optimizer, loss
        self._dtype, self._clip_norm = dtype, clip_norm
        self._mirror: Mirror | None = None
        self._tripwire = Tripwire(self.sync)  # set while the module is stale
        self._snapshot: Snapshot | None = None
        self._surroundings = Surroundings([], None)
        self._changes_in_a_row = 0
        self._settings = 0  # which of those below the modules have
        self._known_settings: dict[Hashable, int] = {}
        self._plans: dict[Hashable, _Plan] = {}  # the most recently used last
        self._losses: weakref.WeakSet[Loss] = weakref.WeakSet()
        self._earlier_counts: Counter[str] = Counter()
        self._last_plan: dict[str, Any] | None = None
        self._catch_up()

    def __enter__(self) -> "Trainer":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def step(self, *args: Any, **kwargs: Any) -> Loss:
        """Starts one update, on tensors or NumPy arrays that the caller may reuse at once."""
        arguments = Arguments(args, kwargs)
        groups = [optimizers.options_of(group) for group in self._optimizer.param_groups]
        mirror = self._catch_up()
        plan = self._plan_for(mirror, arguments)
        inputs = plan.imported.arrange([on_host(x, mirror.real, is_batch=True) for x in arguments.tensors])
        if not self._tripwire.is_set:
            self._set_tripwire()
        loss = Loss(mirror.training.submit(plan.number, inputs, plan.imported.per_sample, groups))
        self._losses.add(loss)
        self._optimizer._opt_called = True  # or a scheduler would warn that it comes before the optimiser's step
        return loss

    def sync(self) -> None:
        """Waits for the steps, and writes the weights, the buffers and the optimiser's state back."""
        if self._mirror and self._tripwire.is_set:
            with interrupts_deferred(), torch.inference_mode(False):
                self._tripwire.clear()
                self._mirror.download()

    def close(self) -> None:
        """Syncs, and frees Yoke's copy and its workers, as leaving the block does. A later step starts them again."""
        with interrupts_deferred():
            try:
                self.sync()
            finally:
                self._release()

    def stats(self) -> dict[str, Any]:
        """The `tasks` that each kind of device has run, the `bytes_moved` for them, and the last step's `plan`."""
        counts = self._earlier_counts.copy()
        if self._mirror:
            self._mirror.training.wait()
            counts.update(self._mirror.training.counts())
        tasks = {"cpu": counts["cpu"], "cuda": counts["cuda"]}
        return {"tasks": tasks, "bytes_moved": counts["bytes_moved"], "plan": self._describe_last_plan()}

    def _modules(self) -> list[nn.Module]:
        roots = [self._model, self._loss] if isinstance(self._loss, nn.Module) else [self._model]
        return list(dict.fromkeys(module for root in roots for module in root.modules()))

    def _set_tripwire(self) -> None:
        with interrupts_deferred():
            self._tripwire.set([*self._modules(), self._optimizer])
            self._snapshot = Snapshot(self._modules())

    def _trained(self, tensors: ModuleTensors) -> Trained | None:
        """None if the optimiser has a parameter that `tensors` lacks."""
        trained: Trained = {}
        for number, group in enumerate(self._optimizer.param_groups):
            how = optimizers.rule_of(self._optimizer, group), number
            trained |= {tensors.names.get(id(p), ""): how for p in group["params"] if p.requires_grad and p.numel() > 0}
        return None if "" in trained else trained

    def _have_surroundings_changed(self) -> bool:
        changed = self._surroundings.changed()
        self._changes_in_a_row = self._changes_in_a_row + 1 if changed else 0
        if self._changes_in_a_row == _MOST_CHANGES_IN_A_ROW + 1:
            warnings.warn(
                f"every step is planned anew, which is slow, because it reads {', '.join(changed)}, which keeps "
                "changing; pass that to step() as a tensor",
                stacklevel=4,
            )
        return bool(changed)

    def _catch_up(self) -> Mirror:
        """Follows what the program has changed since the last step."""
        mirror, is_stale = self._mirror, self._tripwire.is_set
        is_as_before = (
            not self._have_surroundings_changed() and is_stale and self._snapshot and self._snapshot.is_current()
        )
        if mirror and is_as_before and self._trained(mirror.tensors) == mirror.trained and mirror.upload_edits():
            return mirror

        self.sync()
        everything = [p for group in self._optimizer.param_groups for p in group["params"]]
        tensors = ModuleTensors(self._model, self._loss, everything)
        trained, dtype = self._trained(tensors) or {}, self._dtype or tensors.precision()
        if mirror and (mirror.trained, mirror.dtype, mirror.tensors.names, mirror.tensors.shapes) != (
            trained,
            dtype,
            tensors.names,
            tensors.shapes,
        ):
            self._release()
        if self._mirror is None:
            self._mirror = Mirror(tensors, self._optimizer, trained, dtype, self._clip_norm)
        self._mirror.upload()
        if len(self._known_settings) > _MOST_PLANS:
            self._known_settings.clear()
        self._surroundings = Surroundings(self._modules(), self._loss)
        self._settings = self._known_settings.setdefault(self._read_settings(), next(_NUMBERS))
        return self._mirror

    def _read_settings(self) -> Hashable:
        return settings_of(self._modules()), self._surroundings.settings()

    def _plan_for(self, mirror: Mirror, arguments: Arguments) -> _Plan:
        key = self._settings, arguments.key()
        plan = self._plans.pop(key, None)
        if plan and not plan.imported.has_current_constants():
            mirror.training.forget(plan.number)
            plan = None
        self._plans[key] = plan = plan or self._make_plan(mirror, arguments)
        if len(self._plans) > _MOST_PLANS:
            mirror.training.forget(self._plans.pop(next(iter(self._plans))).number)
        return plan

    def _make_plan(self, mirror: Mirror, arguments: Arguments) -> _Plan:
        def compute_loss(tensors: list[Tensor]) -> Tensor:
            return self._loss_of(*arguments.holding(tensors))

        examples = arguments.tensors
        was_stale = self._tripwire.is_set
        try:
            self._tripwire.clear()  # tracing calls the module, but reads no weight
            imported = import_step(compute_loss, self._model, self._loss, mirror.tensors, examples, mirror.real)
            self._surroundings.accept_first_values()
            self._known_settings.setdefault(self._read_settings(), self._settings)  # with what `forward` has stored
        finally:
            if was_stale:
                self._set_tripwire()
        listing = json.dumps({"tensors": mirror.tensors.listed(), "training": imported.forward_pass})
        inputs = imported.arrange([on_host(example, mirror.real) for example in examples])
        seed = int(torch.randint(1 << 62, (), device="cpu")) if imported.is_random else 0
        mirror.expect_writes(imported.written, [(name, tensor) for name, tensor, _ in imported.constants])
        batch = batch_of(examples)
        return _Plan(mirror.training.plan(listing, inputs, imported.per_sample, batch, seed), imported, batch)

    def _loss_of(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Tensor:
        if self._loss is not None and not args:
            raise InputError("with a loss function, the last positional argument of a step is its target")
        result = (
            self._model(*args, **kwargs)
            if self._loss is None
            else self._loss(self._model(*args[:-1], **kwargs), args[-1])
        )
        loss = result.get("loss") if isinstance(result, Mapping) else getattr(result, "loss", result)
        if (
            isinstance(loss, Tensor)
            and loss.is_floating_point()
            and all(isinstance(n, int) and n == 1 for n in loss.shape)
        ):
            return loss
        given = f"a tensor of {loss.dim()} axes" if isinstance(loss, Tensor) else type(result).__name__
        remedy = "" if self._loss else "; give the Trainer a loss function, or the model its labels"
        raise InputError(f"the loss must be one number, but the step gives {given}{remedy}")

    def _describe_last_plan(self) -> dict[str, Any] | None:
        if self._mirror and self._plans:
            plan = next(reversed(self._plans.values()))
            grain, shards, settings = self._mirror.training.describe(plan.number)
            shards = shards if any(plan.imported.has_batch) else [plan.batch]
            self._last_plan = {"grain": grain, "shards": shards, "settings": settings}
        return self._last_plan

    def _release(self) -> None:
        if self._mirror is None:
            return
        for loss in self._losses:
            with contextlib.suppress(Error):  # which asking for that loss raises again
                loss.item()  # until then it keeps the workers alive
        self._earlier_counts.update(self._mirror.training.counts())
        self._describe_last_plan()
        self._mirror.training.close()
        self._mirror, self._plans = None, {}
