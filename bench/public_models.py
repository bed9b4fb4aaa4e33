"""Models that people train, with random weights and one batch."""

from collections.abc import Callable
from dataclasses import dataclass

import timm
import torch
import transformers as hf
from torch import Tensor, nn
from torch.nn import functional as F


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.first_norm, self.second_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.projection = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU("tanh"), nn.Linear(4 * width, width))

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = (
            part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in self.qkv(self.first_norm(x)).chunk(3, -1)
        )
        x = x + self.projection(F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2))
        return x + self.mlp(self.second_norm(x))


class PlainGpt(nn.Module):
    def __init__(self, words: int, width: int, heads: int, layers: int, length: int) -> None:
        super().__init__()
        self.words, self.positions = nn.Embedding(words, width), nn.Embedding(length, width)
        self.blocks = nn.Sequential(*(Block(width, heads) for _ in range(layers)))
        self.norm = nn.LayerNorm(width)
        for table in (self.words, self.positions):
            nn.init.normal_(table.weight, std=0.02)

    def forward(self, tokens: Tensor, labels: Tensor) -> Tensor:
        x = self.norm(self.blocks(self.words(tokens) + self.positions.weight[: tokens.shape[1]]))
        return F.cross_entropy(F.linear(x, self.words.weight).flatten(0, 1), labels.flatten())


class Lstm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers, self.head = nn.LSTM(64, 512, 2, batch_first=True), nn.Linear(512, 10)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.layers(x)[0][:, -1])


class Classifier(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(self.model(x), labels)


class Transformer(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens: Tensor, labels: Tensor) -> Tensor:
        return self.model(input_ids=tokens, labels=labels).loss


@dataclass
class Case:
    """`model(x, labels)` gives the loss."""

    model: nn.Module
    x: Tensor
    labels: Tensor


def images(name: str) -> Case:
    return Case(Classifier(timm.create_model(name)), torch.randn(128, 3, 224, 224), torch.randint(1000, (128,)))


def text(model: nn.Module, words: int, batch: int, length: int) -> Case:
    return Case(model, *torch.randint(words, (2, batch, length)))


def bert() -> Case:
    model = hf.BertForSequenceClassification(hf.BertConfig())
    return Case(Transformer(model), torch.randint(30_522, (32, 128)), torch.randint(2, (32,)))


def smollm2() -> Case:
    sizes = {"hidden_size": 576, "intermediate_size": 1536, "num_hidden_layers": 30, "num_attention_heads": 9}
    config = hf.LlamaConfig(
        vocab_size=49_152, num_key_value_heads=3, tie_word_embeddings=True, use_cache=False, **sizes
    )
    return text(Transformer(hf.LlamaForCausalLM(config)), 49_152, 8, 1024)


def gpt2() -> Case:
    config = hf.GPT2Config(resid_pdrop=0.0, embd_pdrop=0.0, attn_pdrop=0.0, use_cache=False)
    return text(Transformer(hf.GPT2LMHeadModel(config)), 50_257, 16, 1024)


MODELS: dict[str, Callable[[], Case]] = {
    "resnet50": lambda: images("resnet50"),
    "mobilenetv2": lambda: images("mobilenetv2_100"),
    "vit_b16": lambda: images("vit_base_patch16_224"),
    "bert_base": bert,
    "smollm2": smollm2,
    "gpt2": gpt2,
    "plain_gpt2": lambda: text(PlainGpt(50_304, 768, 12, 12, 1024), 50_304, 16, 1024),
    "tiny_gpt": lambda: text(PlainGpt(256, 128, 4, 4, 128), 256, 32, 128),
    "lstm512": lambda: Case(Classifier(Lstm()), torch.randn(64, 100, 64), torch.randint(10, (64,))),
}
LARGE_MODELS: dict[str, Callable[[], Case]] = {
    "gpt2_large 4": lambda: text(PlainGpt(50_304, 1280, 20, 36, 1024), 50_304, 4, 1024),
    "gpt2_large 32": lambda: text(PlainGpt(50_304, 1280, 20, 36, 1024), 50_304, 32, 1024),
    "gpt_2.7b 32": lambda: text(PlainGpt(50_304, 2560, 32, 32, 1024), 50_304, 32, 1024),
}
