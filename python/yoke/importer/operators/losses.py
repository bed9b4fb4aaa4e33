"""The losses that need more than PyTorch's decomposition into simpler operators."""

from yoke.importer import primitives as p
from yoke.importer.operators.reductions import log_softmax
from yoke.importer.operators.table import imports
from yoke.importer.value import Kind, Value, aligned, apply, emit, emit_like, equal, where

_NONE, _MEAN = 0, 1


def _reduced(losses: Value, reduction: int, weights: Value | None = None) -> Value:
    if reduction == _NONE:
        return losses
    if reduction != _MEAN:
        return p.reduce("sum", losses)
    return p.reduce("mean", losses) / p.reduce("mean", weights) if weights else p.reduce("mean", losses)


def _weights_of(labels: Value, weight: Value | None, ignored: int) -> Value:
    is_ignored = equal(labels, ignored)
    return where(is_ignored, 0.0, p.take(weight, 0, where(is_ignored, 0, labels)) if weight else 1.0)


@imports("cross_entropy_loss")
def cross_entropy(
    logits: Value, target: Value, weight: Value | None, reduction: int, ignored: int, smoothing: float
) -> Value:
    rows = p.within_sample(p.move_axis(logits, min(1, logits.rank - 1), -1), -1)
    if target.kind == Kind.f32:  # probabilities
        shares = p.move_axis(target, min(1, logits.rank - 1), -1) * (1 - smoothing) + smoothing / rows.shape[-1]
        terms = log_softmax(rows, -1) * (shares * weight if weight else shares)
        return _reduced(-p.reduce("sum", terms, -1), reduction)
    (rows, column), place = aligned(rows, p.unsqueeze(target, -1))
    labels = p.in_range(p.reshape(column, target.shape), 0, rows.shape[-1], "class", ignored)
    arguments = rows, labels, -1, ignored, weight and p.as_weight(weight), smoothing
    losses = emit("cross_entropies", *arguments, shape=target.shape, place=place)
    return _reduced(losses, reduction, _weights_of(labels, weight, ignored))


@imports("nll_loss", "nll_loss_nd", "nll_loss2d")
def negative_log_likelihood(x: Value, target: Value, weight: Value | None, reduction: int, ignored: int) -> Value:
    rows = p.move_axis(x, min(1, x.rank - 1), -1)
    labels = p.in_range(target, 0, rows.shape[-1], "class", ignored)
    is_ignored, weights = equal(labels, ignored), _weights_of(labels, weight, ignored)
    picked = p.reshape(p.gather(rows, -1, p.unsqueeze(where(is_ignored, 0, labels), -1)), target.shape)
    return _reduced(where(is_ignored, 0.0, -picked * weights), reduction, weights)


@imports("mse_loss")
def mean_squared_error(y: Value, target: Value, reduction: int) -> Value:
    return _reduced((y - target) * (y - target), reduction)


@imports("binary_cross_entropy_with_logits")
def logistic_loss(
    logits: Value, target: Value, weight: Value | None, positive_weight: Value | None, reduction: int
) -> Value:
    of_positives = emit_like("softplus", -logits)
    losses = (1 - target) * logits + (
        ((positive_weight - 1) * target + 1) * of_positives if positive_weight else of_positives
    )
    return _reduced(losses * weight if weight else losses, reduction)


@imports("binary_cross_entropy")
def binary_cross_entropy(y: Value, target: Value, weight: Value | None, reduction: int) -> Value:
    # PyTorch bounds the loss and its slope separately, so that a probability of 0 or 1 has a finite one of each.
    fixed = p.detach(y)
    logs = [apply("maximum", x, -100) for x in (apply("log", fixed), apply("log1p", -fixed))]
    slope = p.detach((y - target) / apply("maximum", y * (1 - y), 1e-12))
    losses = (y - fixed) * slope - target * logs[0] - (1 - target) * logs[1]
    return _reduced(losses * weight if weight else losses, reduction)
