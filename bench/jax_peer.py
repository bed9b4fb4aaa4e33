"""Many training steps under one lax.scan, which beats PyTorch on models so small that dispatch is most of a step."""

import os
from collections.abc import Callable

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import jax
import jax.numpy as jnp
from timing import Timer, timer_of
from torch_peer import Case

Weights = dict[str, jax.Array]
STEPS = 100


def dense(x: jax.Array, w: jax.Array, b: jax.Array) -> jax.Array:
    return x @ w.T + b


def conv2d(x: jax.Array, w: jax.Array, b: jax.Array) -> jax.Array:
    return jax.lax.conv(x, w, (1, 1), "VALID") + b.reshape(-1, 1, 1)


WEIGHTED = {"dense": dense, "conv2d": conv2d}
PLAIN: dict[str, Callable[[jax.Array], jax.Array]] = {
    "relu": jax.nn.relu,
    "sigmoid": jax.nn.sigmoid,
    "flatten": lambda x: x.reshape(len(x), -1),
    "max_pool2d": lambda x: jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 1, 2, 2), (1, 1, 2, 2), "VALID"),
}


def suits(case: Case) -> bool:
    layers = case.model_file["layers"]
    is_plain = all(layer["type"] in WEIGHTED | PLAIN and "padding" not in layer for layer in layers)
    return is_plain and case.x.numel() < 100_000


def timer(case: Case, device: str) -> Timer:
    def loss(weights: Weights, x: jax.Array, y: jax.Array) -> jax.Array:
        for i, kind in enumerate(layer["type"] for layer in case.model_file["layers"]):
            if kind in WEIGHTED:
                x = WEIGHTED[kind](x, weights[f"{i}.weight"], weights.get(f"{i}.bias", jnp.zeros(())))
            else:
                x = PLAIN[kind](x)
        targets = jax.nn.one_hot(y, x.shape[1])
        if case.model_file["loss"] == "mse":
            return jnp.mean((x - targets) ** 2)
        return -jnp.mean(jnp.sum(targets * jax.nn.log_softmax(x), axis=1))

    def step(weights: Weights, batch: tuple[jax.Array, jax.Array]) -> tuple[Weights, jax.Array]:
        value, gradient = jax.value_and_grad(loss)(weights, *batch)
        return jax.tree.map(lambda w, dw: w - 1e-4 * dw, weights, gradient), value

    epoch = jax.jit(lambda weights, batches: jax.lax.scan(step, weights, batches)[0], donate_argnums=0)
    first = {name: tensor.numpy().copy() for name, tensor in case.model.state_dict().items()}
    batches = tuple(tensor.expand(STEPS, *tensor.shape).numpy().copy() for tensor in (case.x, case.y.int()))
    weights, batches = jax.device_put((first, batches), jax.devices(device)[0])

    def run(count: int) -> None:
        nonlocal weights
        for _ in range(count):
            weights = epoch(weights, batches)
        jax.block_until_ready(weights)

    return timer_of(run, STEPS)
