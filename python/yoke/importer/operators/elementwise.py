"""Arithmetic, comparisons and activations."""

import functools
import math

from yoke.importer import idioms
from yoke.importer.operators.table import RULES, imports
from yoke.importer.value import Kind, Operand, Unsupported, Value, apply, cast, emit_like, equal, where

_PRIMITIVES = {
    **{name: name for name in "abs sign floor exp log log1p sqrt rsqrt sin cos erf tanh sigmoid relu".split()},
    **{"maximum": "maximum", "max.other": "maximum", "minimum": "minimum", "min.other": "minimum"},
    **{"neg": "negative", "sgn": "sign", "true_divide": "divide"},
    **{"lt": "less", "le": "less_equal", "eq": "equal"},
}
RULES.update({name: functools.partial(apply, primitive) for name, primitive in _PRIMITIVES.items()})


def _scaled(x: Operand, alpha: float) -> Operand:
    return x if alpha == 1 else x * alpha


@imports("add")
def add(a: Value, b: Operand, alpha: float = 1) -> Value:
    b = _scaled(b, alpha)
    return idioms.rotation(a, b) or a + b


@imports("mul")
def multiply(a: Operand, b: Operand) -> Value:
    return idioms.rms_norm(a, b) or apply("multiply", a, b)


@imports("sub")
def subtract(a: Value, b: Operand, alpha: float = 1) -> Value:
    return a - _scaled(b, alpha)


@imports("rsub")
def subtract_from(a: Value, b: Operand, alpha: float = 1) -> Value:
    return apply("subtract", b, _scaled(a, alpha))


def _quotient(a: Operand, b: Operand, rounding: str) -> Value:
    """Rounded by "floor" or "trunc"."""
    if any(x.kind == Kind.f32 if isinstance(x, Value) else isinstance(x, float) for x in (a, b)):
        rounded: Value = RULES[rounding](apply("divide", a, b))
        return rounded
    # A result that is stored as an integer is computed in f64, and rounded towards zero.
    truncated = apply("divide", a, b, kind=Kind.i64)
    return truncated if rounding == "trunc" else truncated - ((a - truncated * b) * b < 0)


def _remainder(a: Operand, b: Operand, rounding: str) -> Value:
    if (quotient := _quotient(a, b, rounding)).kind == Kind.f32 or rounding == "trunc":
        return a - quotient * b
    rest = _remainder(a, b, "trunc")  # whose product cannot pass 2^53
    return where(rest * b < 0, rest + b, rest)


@imports("div")
def divide(a: Value, b: Operand, rounding_mode: str | None = None) -> Value:
    return _quotient(a, b, rounding_mode) if rounding_mode else a / b


@imports("pow")
def power(base: Operand, exponent: Operand) -> Value:
    if isinstance(base, Value) and not isinstance(exponent, Value):
        if exponent in (1, 2, 3, 4):
            return functools.reduce(Value.__mul__, [base] * int(exponent))
        if exponent in (0.5, -0.5):
            return apply("sqrt" if exponent > 0 else "rsqrt", base)
    return apply("pow", base, exponent)


@imports("round.default")
def round_half_to_even(x: Value) -> Value:
    if x.kind != Kind.f32:
        return x
    below = apply("floor", x)
    is_odd = below - 2 * apply("floor", below / 2)
    return below + where(equal(x - below, 0.5), is_odd, x - below > 0.5)


@imports("expm1")
def expm1(x: Value) -> Value:
    # Subtracting 1 from exp(x) would leave no digits of a small x.
    return apply("tanh", x / 2) * (apply("exp", x) + 1)


def _bitwise(logical: str, *operands: Operand) -> Value:
    if not all(x.kind == Kind.bool if isinstance(x, Value) else isinstance(x, bool) for x in operands):
        raise Unsupported("on integers")
    result: Value = RULES[logical](*operands)
    return result


for _name in ("and", "or", "xor", "not"):
    imports(f"bitwise_{_name}", f"__{_name}__")(functools.partial(_bitwise, f"logical_{_name}"))


@imports("clamp", "clip")
def clamp(x: Value, least: Operand | None, most: Operand | None) -> Value:
    """It passes the gradient at a bound."""
    x = x if least is None else where(x < least, least, x)
    return x if most is None else where(x > most, most, x)


@imports("hardtanh")
def hardtanh(x: Value, least: float, most: float) -> Value:
    """It passes none."""
    return apply("hardtanh", x, least, most, kind=x.kind)


@imports("softplus")
def softplus(x: Value, beta: float, threshold: float) -> Value:
    return where(x * beta > threshold, x, emit_like("softplus", x * beta) / beta)


@imports("elu")
def elu(x: Value, alpha: float, scale: float, input_scale: float) -> Value:
    return where(x > 0, x, alpha * expm1(where(x > 0, 0, x) * input_scale)) * scale


RULES.update(
    {
        "gt": lambda a, b: a > b,
        "ge": lambda a, b: a >= b,
        "ne": lambda a, b: equal(equal(a, b), 0),
        "isnan": lambda x: equal(equal(x, x), 0),
        "isinf": lambda x: equal(apply("abs", x), math.inf),
        "isfinite": lambda x: apply("abs", x) < math.inf,
        "logical_not": lambda x: equal(x, 0),
        "logical_and": lambda a, b: where(a, cast(b, Kind.bool), False),
        "logical_or": lambda a, b: where(a, True, cast(b, Kind.bool)),
        "logical_xor": lambda a, b: where(a, equal(b, 0), cast(b, Kind.bool)),
        "where": lambda condition, a, b: where(condition, a, b),
        "masked_fill": lambda x, mask, value: where(mask, value, x),
        "ceil": lambda x: -apply("floor", -x),
        "trunc": lambda x: where(x < 0, -apply("floor", -x), apply("floor", x)),
        "floor_divide": lambda a, b: _quotient(a, b, "floor"),
        "remainder": lambda a, b: _remainder(a, b, "floor"),
        "fmod": lambda a, b: _remainder(a, b, "trunc"),
        "reciprocal": lambda x: 1 / x,
        "square": lambda x: x * x,
        "log2": lambda x: apply("log", x) / math.log(2),
        "log10": lambda x: apply("log", x) / math.log(10),
        "exp2": lambda x: apply("exp", x * math.log(2)),
        "silu": lambda x: emit_like("silu", x),
        "leaky_relu": lambda x, slope: emit_like("leaky_relu", x, slope),
        "gelu": lambda x, approximate="none": emit_like("gelu_tanh" if approximate == "tanh" else "gelu", x),
        "relu6": lambda x: hardtanh(x, 0, 6),
        "hardsigmoid": lambda x: hardtanh(x + 3, 0, 6) / 6,
        "hardswish": lambda x: where(x <= -3, 0, where(x >= 3, x, x * (x + 3) / 6)),
        "mish": lambda x: x * apply("tanh", emit_like("softplus", x)),
        "log_sigmoid": lambda x: -emit_like("softplus", -x),
        "clamp_min": lambda x, least: clamp(x, least, None),
        "clamp_max": lambda x, most: clamp(x, None, most),
    }
)
