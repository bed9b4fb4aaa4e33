"""Dropout and other noise. The numbers are Yoke's own, and do not depend on the plan."""

import math
from typing import Any

from yoke.importer import primitives as p
from yoke.importer.listing import Listing
from yoke.importer.operators.table import RULES, imports
from yoke.importer.value import Operand, Place, Value, apply, emit_like, filled


def _normal(like: Value) -> Value:
    radius = apply("sqrt", -2 * apply("log", 1 - p.uniform(like)))
    return radius * apply("cos", 2 * math.pi * p.uniform(like))


def _of_shape(shape: list[int]) -> Value:
    axis = Listing.current.get().batch_axis
    return (axis is not None and filled(shape, 0).at(Place(axis))) or filled(shape, 0)


@imports("dropout")
def dropout(x: Value, chance: float, training: bool) -> Value:
    if not training or chance == 0:
        return x
    if x.place is None:
        return _dropped_in_blocks(x, x, chance)
    return emit_like("dropout", x, chance)


def _dropped_in_blocks(x: Value, blocks: Value, chance: float) -> Value:
    return x * (p.uniform(blocks) >= chance) * (1 / (1 - chance) if chance < 1 else 0.0)


@imports("feature_dropout")
def feature_dropout(x: Value, chance: float, training: bool) -> Value:
    if not training or chance == 0:
        return x
    return _dropped_in_blocks(x, p.reduce("sum", x, range(2, x.rank), True) if x.rank > 2 else x, chance)


@imports("bernoulli")
def bernoulli(x: Value, chance: Operand | None = None) -> Value:
    return p.uniform(x) < (x if chance is None else chance)


@imports("uniform")
def uniform(x: Value, least: float, most: float) -> Value:
    return p.uniform(x) * (most - least) + least


@imports("normal_.default", "normal_functional")
def normal(x: Value, mean: float, deviation: float) -> Value:
    return _normal(x) * deviation + mean


_DRAWS: dict[str, Any] = {"rand": p.uniform, "randn": _normal}
for _name, _draw in _DRAWS.items():
    RULES[f"{_name}_like"] = _draw
    RULES[_name] = lambda shape, draw=_draw: draw(_of_shape(shape))
