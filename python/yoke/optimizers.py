"""What Yoke reads of a torch.optim optimiser, and the state that it gives back."""

from typing import Any

import torch
from torch import Tensor
from torch.optim import SGD, Adagrad, Adam, AdamW, Optimizer

from yoke._core import Group, Rule
from yoke.errors import InputError, UnsupportedError

STATE_NAMES = {
    Rule.sgd: (),
    Rule.momentum: ("momentum_buffer",),
    Rule.adagrad: ("sum",),
    Rule.adam: ("exp_avg", "exp_avg_sq"),
}
_RULES = {SGD: Rule.sgd, Adagrad: Rule.adagrad, Adam: Rule.adam, AdamW: Rule.adam}


def rule_of(optimizer: Optimizer, group: dict[str, Any]) -> Rule:
    """Raises UnsupportedError for an optimiser or an option that Yoke lacks."""
    rule = _RULES.get(type(optimizer))
    if rule is None:
        raise UnsupportedError(
            f"Yoke has torch.optim's SGD, Adagrad, Adam and AdamW, but not {type(optimizer).__name__}"
        )
    for option in ("amsgrad", "differentiable"):
        if group.get(option):
            raise UnsupportedError(f"Yoke lacks {type(optimizer).__name__}'s option {option}")
    if optimizer._optimizer_step_pre_hooks or optimizer._optimizer_step_post_hooks:
        raise UnsupportedError("the optimizer has step hooks, which Yoke would not call")
    return Rule.momentum if rule == Rule.sgd and group["momentum"] != 0 else rule


def options_of(group: dict[str, Any]) -> Group:
    def number(option: str, value: Any, below: float = float("inf")) -> float:
        if not 0 <= float(value) < below:
            raise InputError(f"the optimizer's {option} must be at least 0 and below {below}, not {float(value)}")
        return float(value)

    beta1, beta2 = (number("betas", beta, 1) for beta in group.get("betas", (0, 0)))
    return Group(
        betas=(beta1, beta2),
        dampening=float(group.get("dampening", 0)),
        decoupled=bool(group.get("decoupled_weight_decay")),
        nesterov=bool(group.get("nesterov")),
        maximize=bool(group.get("maximize")),
        **{key: number(key, group.get(key, 0)) for key in ("lr", "momentum", "eps", "weight_decay", "lr_decay")},
    )


def read_state(
    optimizer: Optimizer, parameter: Tensor, rule: Rule, group: int
) -> tuple[int, dict[str, Tensor | float]]:
    """How often the parameter has been updated, and its state. What it lacks is given as the value to start from."""
    state = optimizer.state.get(parameter, {})
    first = optimizer.param_groups[group].get("initial_accumulator_value", 0)
    updates = int(state.get("step", state.get("momentum_buffer") is not None))
    return updates, {key: first if state.get(key) is None else state[key] for key in STATE_NAMES[rule]}


def state_to_write(optimizer: Optimizer, parameter: Tensor, rule: Rule, group: int, updates: int) -> dict[str, Tensor]:
    """Stores the count of updates, and returns the state's tensors, which it makes as PyTorch's first step would."""
    if updates == 0 or rule == Rule.sgd:
        return {}
    state, options = optimizer.state[parameter], optimizer.param_groups[group]
    if rule != Rule.momentum:
        device = parameter.device if options.get("fused") or options.get("capturable") else "cpu"
        state.setdefault("step", torch.zeros((), dtype=torch.float32, device=device)).fill_(updates)
    for key in STATE_NAMES[rule]:
        if state.get(key) is None:
            state[key] = torch.empty_like(parameter)
    return {key: state[key] for key in STATE_NAMES[rule]}
