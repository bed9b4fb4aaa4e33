"""Each rule of the importer against PyTorch in f64: the loss, and the gradients of two steps."""

import pytest
import torch
from matching import Case, assert_matches_in_f64
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint


class Probe(nn.Module):
    """Evaluates `source` with an image x [batch, 4, 6, 8] that a weight has scaled, and whole numbers i [batch, 5] below 4."""

    def __init__(self, source):
        super().__init__()
        self.source, self.scale, self.w = source, nn.Parameter(1 + torch.rand(4, 6, 8)), nn.Parameter(torch.randn(8, 8))
        layer, _, self.source = source.rpartition(" -> ")
        self.m = eval(layer) if layer else None

    def forward(self, x, i):
        *statements, expression = self.source.split("; ")
        names = {**globals(), "x": x * self.scale, "i": i, "w": self.w, "m": self.m, "B": x.shape[0]}
        exec("\n".join(statements), names)
        y = eval(expression, names)
        return (y * (1 + torch.arange(y[0].numel() if y.dim() else 1).reshape(y.shape[1:]).sin()) + y * y / 8).mean()


def frozen(function, *arguments):
    with torch.no_grad():
        return function(*arguments)


FOLLOWED = """
(x + 2 - x * w[0]) / (3 + x.abs()) + torch.add(x, w[1], alpha=3) + torch.rsub(x, 1, alpha=2) - x.neg().reciprocal().tanh()
x.sign() * x.exp() + x.abs().log() + x.abs().log1p() + x.abs().sqrt() + x.square().add(1).rsqrt() + x.sin() * x.cos() + x.erf()
x.floor() * x + x.ceil() + x.trunc() + (x * 2).round() + x % 0.7 + x.detach() // 0.3 + torch.div(x, 0.4, rounding_mode="trunc") + x.fmod(0.6)
x.expm1() + x.exp2() + x.abs().log2() + x.abs().log10() + x**2 + x**3 + x.abs() ** 1.5 + 2**x + x.abs() ** w[0] + x.abs() ** -0.5
torch.max(x, w[0]) * torch.minimum(x, w[1]) + x.clamp(-0.5, 0.5) + x.clamp(min=w[2]) + x.clamp_max(0.1) + x.lerp(w[3], 0.3)
torch.where((x > 0) & (x <= 1) | (x < -1) ^ ~(x >= 0.5), x, 2.0) + x.masked_fill(x != x.relu(), -1) + x.isnan() + x.isfinite() * x
F.relu6(x * 4) + F.hardswish(x * 3) + F.hardsigmoid(x * 3) + F.hardtanh(x) + F.leaky_relu(x, 0.2) + F.silu(x) + F.mish(x)
F.gelu(x) + F.gelu(x, approximate="tanh") + F.elu(x, 0.7) + F.selu(x) + F.celu(x, 2) + F.softplus(x, 2, 1) + F.logsigmoid(x)
F.relu6(x.relu() * w[0]) + F.hardtanh(x.round() * x.sign().abs()) * x + F.glu(x).sum() * 0 + F.softsign(x) + F.tanhshrink(x)
nn.PReLU(4) -> m(x)
x.flatten(1)[:, :5] * (i // 2 + i % 3 - (i > 1).long() + (i * 0.75).long() + (i + 16777216 - 16777215)).to(x.dtype)
x.view(B, 4, -1).transpose(1, 2).reshape(-1, 4).unflatten(1, (2, 2)).permute(0, 2, 1).flatten(1).view(B, 48, 4).mT
x.permute(2, 0, 1, 3).reshape(6 * B * 4, 8).tanh().view(6, B, 32).movedim(1, 0)
x.view(B, 2, 2, 3, 2, 4, 2).permute(0, 6, 5, 4, 3, 2, 1).reshape(B, -1)
x[:, 1, 2:, ::3].unsqueeze(1).squeeze(1) + x[:, -1, -4:, 1:4] + x.narrow(1, 2, 1)[:, 0, :4, None, 0]
torch.cat([*x.split(3, 3), *x.chunk(3, -1), torch.stack(x.unbind(1), 1), x[..., :0]], 3)
torch.cat([w[None, None, :1].expand(B, 4, -1, -1), x, w[:2].repeat(B, 4, 1, 1)], 2)
a, b = torch.cat([x, x.cos()]).tanh().chunk(2); a * b
x.flip(1, 3) + x.roll((1, -2), (2, 3)) + x.tril(1) + x.triu() + x.repeat(1, 2, 1, 1)[:, 3:7] + x.repeat_interleave(2, 1)[:, 1:5]
F.pad(x, (1, -2, 0, 3), value=0.5).mean(3).sum(2)[..., None] + F.pad(x, (2, 1, 1, 0), "reflect").flatten(2)
F.pad(x, (2, 1, 1, 0), "replicate") * F.pad(x, (1, 2, 0, 1), "circular")
x.unfold(3, 3, 2)
F.unfold(x, 3, padding=1, stride=2)
F.pixel_shuffle(x, 2).flatten(1) * F.pixel_unshuffle(x, 2).flatten(1) + F.channel_shuffle(x, 2).flatten(1)
y = x.clone(); y[:, 1] = w[0]; y[:, 2:, :3] *= x[:, :2, 3:]; y.transpose(2, 3)[..., 0].relu_(); y
y = x * 2; v = y.view(B, -1); y.add_(1).neg_(); v[:, 3] = 0; v + y.flatten(1)
y = x.new_zeros(B, 3, 8); y[:, 0] = 2; y[:, 1:] = x[:, 0, :2]; y[y > 1] = 0.5; y
y = torch.ones(6, 8); y[1:, 2].fill_(3); y.t()[0] += 1; x * y + torch.full_like(x, 2) * torch.zeros_like(x).add_(x)
x * x.detach() + frozen(torch.exp, x) * x
checkpoint(torch.tanh, x, use_reentrant=False)
x.sum((1, 3), True) * x.mean(2, True) + x.amax(1, True) * x.amin(-1, True) + x.logsumexp(2, True) + x.cumsum(3)
x.var(1) + x.std(1, correction=0) + x.norm(dim=1) + x.norm(1, 1) + x.norm(3, 1) + x.max(1).values * x.argmin(1) + torch.var_mean(x, 1)[1]
F.normalize(x.relu()) + F.cosine_similarity(x, x.cos())[:, None] + (x > 2).any(1, True) + (x > -2).all(1, True)
x.softmax(1) * x.log_softmax(-1)
x - x.mean(0) + x.sum((0, 2), True) / x.var() + x.tanh().mean()
x @ w + (w[:6, :6] @ x) + (x @ x.mT @ x) + (x @ w[0])[..., None] + F.linear(x, w, w[0]) + torch.addmm(w[1], x.flatten(0, 2), w).view_as(x)
torch.einsum("bchw,bdhw,we->bcde", x, x, w) + torch.baddbmm(w[0], x[:, 0, :4], x[:, 1].mT @ x[:, 2], beta=0.5, alpha=2)[:, None]
F.embedding(i, w, padding_idx=2) + w[i] + w[i - 4, i][..., None] + F.one_hot(i, 8) + w.index_select(0, i.flatten()).view(B, 5, 8)
x[torch.arange(B), i[:, 0]] + x[torch.arange(B)[:, None], i[:, :2], 1].sum(1, True) + x[:, [3, 0], :, [1, 1]].sum(0)[..., None]
x.gather(1, i[:, :3, None, None].expand(-1, -1, 5, 8)).flatten(1)[:, :30] + x[:, :, 0].scatter_add(1, i[:, :3, None].expand(-1, -1, 8), x[:, :3, 1]).flatten(1)[:, :30]
x[:, :, 0, 0].scatter(1, i[:, :1], 0.5) + x[:, :, 0, 0].scatter(1, i[:, 1:2], x[:, :1, 1, 1])
nn.Conv2d(4, 6, (3, 2), (2, 1), (1, 0), (1, 2), groups=2) -> m(x)
nn.Conv2d(4, 4, 2, padding="same", padding_mode="zeros") -> m(x)
nn.Conv2d(2, 3, 3, padding=1, padding_mode="reflect") -> m(x.view(-1, 2, 6, 8)).view(B, -1)
nn.Conv1d(24, 3, 3, 2, 1) -> m(x.flatten(1, 2))
nn.ConvTranspose2d(4, 2, 3, 2, 1, 1) -> m(x)
nn.ConvTranspose1d(24, 2, 3, 2) -> m(x.flatten(1, 2))
nn.utils.parametrizations.weight_norm(nn.Conv2d(4, 2, 3)) -> m(x)
nn.utils.parametrizations.spectral_norm(nn.Linear(8, 3)) -> m(x)
F.max_pool2d(x, 3, 2, 1, ceil_mode=True) + F.avg_pool2d(x, 3, 2, 1, True, False) + F.avg_pool2d(x, 3, 2, 1, True) + F.adaptive_avg_pool2d(x, (4, 5))
F.max_pool1d(x[:, 0], 2) + F.avg_pool1d(x[:, 1], 2) + F.adaptive_max_pool1d(x[:, 2], 4) + F.adaptive_avg_pool1d(x[:, 3], 4)
F.adaptive_max_pool2d(x, (4, 3)) + F.avg_pool2d(x, 3, (1, 2), divisor_override=2)
sum(F.interpolate(x, (9, 5), mode=mode) for mode in ("nearest", "nearest-exact", "bilinear", "bicubic", "area"))
F.interpolate(x, scale_factor=1.7, mode="bilinear") + F.interpolate(x, (10, 13), mode="bicubic", align_corners=True)
F.interpolate(x, (3, 3), mode="bilinear", antialias=True)[:, 0] + F.interpolate(x[:, 0, :3], 3, mode="linear")
nn.Sequential(nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2), nn.BatchNorm2d(4, affine=False, momentum=0.3)) -> m(x) + m(2 * x)
nn.Sequential(nn.BatchNorm1d(8), nn.BatchNorm1d(8, track_running_stats=False), nn.BatchNorm1d(8).eval()) -> m(x.view(-1, 8)).view(B, -1)
nn.BatchNorm3d(2) -> m(x.view(B, 2, 2, 6, 8))
nn.Sequential(nn.LayerNorm((6, 8)), nn.LayerNorm(8, elementwise_affine=False), nn.GroupNorm(2, 4), nn.RMSNorm(8)) -> m(x)
nn.InstanceNorm2d(4, affine=True) -> m(x)
F.scaled_dot_product_attention(x, x[:, :2].cos(), x[:, 2:, :, :3], is_causal=True, scale=0.2, enable_gqa=True)
F.scaled_dot_product_attention(x, x[:, :1, :5], x[:, 1:2, :5], (i > 0)[:, None, None]) + F.scaled_dot_product_attention(x, x, x, w[:6, :6])
F.scaled_dot_product_attention(x.flatten(0, 1), x.flatten(0, 1), x.flatten(0, 1), torch.ones(6, 6, dtype=torch.bool).tril()).view(B, -1)
nn.MultiheadAttention(8, 2) -> m(*[x[:, 0].transpose(0, 1)] * 3, key_padding_mask=F.pad(i == 0, (1, 0)))[0].transpose(0, 1)
nn.TransformerDecoderLayer(8, 2, 6, 0.0, batch_first=True) -> m(x[:, 0], x[:, 1, :3], tgt_mask=torch.ones(6, 6).triu(1) > 0)
nn.LSTM(8, 3, 2, batch_first=True, bidirectional=True) -> y, (h, _) = m(x[:, 0]); y + h[1].repeat(1, 2)[:, None]
nn.GRU(8, 3, bias=False) -> m(x[:, 0].transpose(0, 1))[1][0]
nn.LSTM(8, 3, batch_first=True) -> m(x[:, 0], (x[None, :, 1, 0, :3].contiguous(),) * 2)[1][1][0]
nn.GRUCell(8, 3) -> m(x[:, 0, 0], x[:, 1, 1, :3])
F.cross_entropy(x[:, :, 0, :5], i, w[0, :4].detach().abs(), ignore_index=2, label_smoothing=0.2)
F.cross_entropy(x[:, :, 0, :5], i, reduction="none") + F.cross_entropy(x[:, :, 1, 0], i[:, 0], reduction="sum")
F.cross_entropy(x, x.detach().cos().softmax(1), label_smoothing=0.1) + F.nll_loss(x[:, :, 0, :5], i, ignore_index=1)
F.mse_loss(x, x.cos()) + F.l1_loss(x, x.sin()) + F.smooth_l1_loss(x, -x) + F.huber_loss(x, x.relu(), "sum", 0.5) / 99
F.binary_cross_entropy_with_logits(x, (x.cos() > 0) * x.new_ones(()), pos_weight=w[0].detach().abs()) + F.kl_div(x.log_softmax(1), x.detach().cos().softmax(1), reduction="batchmean")
F.binary_cross_entropy(x.clamp(0, 1), (x > 0.5).to(x.dtype))
"""

MIXING = """
F.cross_entropy(x.flatten(1)[:, :9] @ x.flatten(1)[:, 9:18].T, torch.arange(B))
x * x.flip(0) + x[0] + x.amax(0) + x.softmax(0)
x * torch.arange(B).view(-1, 1, 1, 1)
F.conv2d(x.reshape(1, -1, 6, 8), x[:, :, :2, :2].reshape(-1, 1, 2, 2), groups=B * 4).view(B, -1)
nn.BatchNorm2d(4) -> m(x[1:])
"""


def check(source):
    batches = [(torch.randn(3, 4, 6, 8), torch.randint(4, (3, 5))) for _ in range(2)]
    return assert_matches_in_f64(Case(Probe(source), batches, lr=1e-3), 1e-7).stats["plan"]["shards"]


@pytest.mark.parametrize("source", FOLLOWED.strip().splitlines())
def test_matches_in_shards(source, monkeypatch):
    monkeypatch.setenv("YOKE_SHARDS", "2")
    assert check(source) == [2, 1]


@pytest.mark.parametrize("source", MIXING.strip().splitlines())
def test_matches_as_one_shard_if_it_mixes_samples(source, monkeypatch):
    monkeypatch.setenv("YOKE_SHARDS", "2")
    assert check(source) == [3]
