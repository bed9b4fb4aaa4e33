"""Operations that models spell out in simpler ones, and that Yoke has kernels for. Each gives None for others."""

import torch

from yoke.importer import primitives as p
from yoke.importer.value import Constant, Kind, Operand, Value, emit_like


def _made_by(x: Operand) -> tuple[object, ...]:
    return x.made_by if isinstance(x, Value) and x.kind == Kind.f32 else ()


def _factors(x: Operand) -> list[tuple[Value, Value]]:
    """Of a product of two values, in both orders."""
    match _made_by(x):
        case ("multiply", Value() as a, Value() as b, _):
            return [(a, b), (b, a)]
    return []


def _epsilon_of(scale: Value, x: Value) -> float | None:
    """If `scale` is rsqrt(mean(x * x) + eps) along the last axis."""
    match _made_by(scale):
        case (
            "rsqrt",
            Value(made_by=("add", Value(made_by=("mean", Value() as squares, axes, True)), float(eps), _)),
            _,
        ):
            is_square = any(a.call is b.call is x.call for a, b in _factors(squares))
            return eps if is_square and axes == [x.rank - 1] and eps >= 1e-30 else None
    return None


def rms_norm(a: Operand, b: Operand) -> Value | None:
    """If a * b is a weight times x * rsqrt(mean(x * x) + eps)."""
    for weight, normal in ((a, b), (b, a)):
        for x, scale in _factors(normal):
            eps = _epsilon_of(scale, x)
            if (
                eps
                and isinstance(weight, Value)
                and weight.shape == x.shape[-1:]
                and not weight.place
                and not x.has_batch_on(-1)
            ):
                return emit_like("rms_norm", x, p.as_weight(weight), eps)
    return None


def _has_halves_swapped(turned: Value, x: Value) -> bool:
    """Whether `turned` is cat(-second half of x, first half of x)."""
    match _made_by(turned):
        case (
            "concat",
            [
                Value(made_by=("negative", Value(made_by=("slice", Value() as a, *second)), _)),
                Value(made_by=("slice", Value() as b, *first)),
            ],
            axis,
        ):
            last, half = x.rank - 1, x.shape[-1] / 2
            return a.call is b.call is x.call and (axis, first, second) == (
                last,
                [last, 0, half],
                [last, half, 2 * half],
            )
    return False


def _table_of(factor: Value, x: Value) -> torch.Tensor | None:
    """[steps, pairs], if `factor` is that constant for both halves of every head."""
    if not isinstance(factor, Constant) or factor.shape[-2:] != x.shape[-2:] or not 2 <= factor.rank <= x.rank:
        return None
    if torch.broadcast_shapes(factor.shape, x.shape) != x.shape:
        return None
    halves = factor.tensor.reshape(-1, x.shape[-2], 2, x.shape[-1] // 2)
    return halves[0, :, 0] if (halves == halves[:1, :, :1]).all() else None


def rotation(a: Operand, b: Operand) -> Value | None:
    """If a + b is x * cos + cat(-second half, first half) * sin, for constant tables."""
    for x, cos in _factors(a):
        for turned, sin in _factors(b):
            if _has_halves_swapped(turned, x) and not x.has_batch_on(-1) and not x.has_batch_on(-2):
                cosines, sines = _table_of(cos, x), _table_of(sin, x)
                if cosines is not None and sines is not None:
                    return emit_like("rotate", x, Constant(torch.stack([cosines, sines], 1)), False)
    return None


def unrepeated_heads(x: Value) -> Value | None:
    """If `x` is [..., heads, steps, features] with each of fewer heads several times in a row, those."""
    match _made_by(x):
        case ("reshape", Value(made_by=("broadcast_to", Value() as heads, _)) as copies, _) if x.rank >= 3:
            merged = (
                (*copies.shape[:-4], copies.shape[-4] * copies.shape[-3], *copies.shape[-2:]) if copies.rank > 3 else ()
            )
            if (
                merged == x.shape
                and heads.shape == p.replaced(copies.shape, -3, 1)
                and heads.place == copies.place
                and not (copies.has_batch_on(-3) or copies.has_batch_on(-4))
            ):
                return p.reshape(heads, p.replaced(heads.shape, -3))
    return None
