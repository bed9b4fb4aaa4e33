"""Models wide enough for the bf16 kernels, against PyTorch's autocast."""

import copy

import pytest
import torch
import transformers as hf
import yoke
from conftest import ARRANGEMENTS
from matching import Case, converted, loss_in_pytorch
from models import BATCH, image_case, mobilenetv2, without_dropout
from torch import nn
from torch.nn import functional as F

WORDS = 2051  # which needs padding
SIZES = {
    "vocab_size": WORDS,
    "hidden_size": 128,
    "intermediate_size": 172,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
}


def text(model, length, labels=None, padded=False):
    batch = {"input_ids": torch.randint(WORDS, (BATCH, length))}
    if padded:
        batch["attention_mask"] = (torch.arange(length) < torch.randint(3, length, (BATCH, 1))).long()
    return Case(without_dropout(model), [batch | {"labels": batch["input_ids"] if labels is None else labels}])


class Recurrent(nn.Module):
    def __init__(self, cell):
        super().__init__()
        self.layers, self.head = cell(24, 288, 2, batch_first=True), nn.Linear(288, 10)

    def forward(self, x):
        return self.head(self.layers(x)[0][:, -1])


def sequences(cell):
    return Case(Recurrent(cell), [(torch.randn(BATCH, 9, 24), torch.randint(10, (BATCH,)))], F.cross_entropy)


CASES = {
    "resnet": lambda: image_case("resnet50", layers=(1, 2, 1, 1), channels=(8, 8, 16, 16), zero_init_last=False),
    "mobilenet": mobilenetv2,
    "vit": lambda: image_case(
        "vit_base_patch16_224", 64, img_size=64, patch_size=4, embed_dim=128, depth=2, num_heads=2
    ),
    "padded bert": lambda: text(
        hf.BertForSequenceClassification(hf.BertConfig(**SIZES)), 70, torch.arange(BATCH) % 2, padded=True
    ),
    "llama": lambda: text(hf.LlamaForCausalLM(hf.LlamaConfig(num_key_value_heads=2, **SIZES)), 160),
    "gpt2": lambda: text(hf.GPT2LMHeadModel(hf.GPT2Config(vocab_size=WORDS, n_embd=128, n_head=2, n_layer=2)), 150),
    "lstm": lambda: sequences(nn.LSTM),
    "gru": lambda: sequences(nn.GRU),
}


def gradients_in_pytorch(case, dtype, autocast=False):
    model = copy.deepcopy(case.model).to(dtype)
    with torch.autocast("cpu", torch.bfloat16, enabled=autocast), torch.backends.mkldnn.flags(enabled=False):
        loss = loss_in_pytorch(model, case.loss, *converted(case.batches[0], dtype))
        loss.backward()
    return loss.item(), {name: p.grad.double() for name, p in model.named_parameters()}


def gradients_in_yoke(case):
    model = copy.deepcopy(case.model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0, momentum=0.5)  # whose first momentum is the gradient
    args, kwargs = converted(case.batches[0], torch.float32)
    with yoke.Trainer(model, optimizer, loss=case.loss, dtype="bf16") as trainer:
        loss = trainer.step(*args, **kwargs).item()
    return loss, {name: optimizer.state[p]["momentum_buffer"].double() for name, p in model.named_parameters()}


@pytest.mark.parametrize("arrangement", ARRANGEMENTS)
@pytest.mark.parametrize("name", CASES)
def test_each_gradient_is_about_as_exact_as_under_autocast(name, arrangement, arrange):
    arrange(arrangement)
    case = CASES[name]()
    exact_loss, exact = gradients_in_pytorch(case, torch.float64)
    their_loss, theirs = gradients_in_pytorch(case, torch.float32, autocast=True)
    our_loss, ours = gradients_in_yoke(case)
    assert abs(our_loss - exact_loss) <= 3 * abs(their_loss - exact_loss) + 2**-7 * exact_loss
    largest = max(gradient.norm() for gradient in exact.values())
    for key, gradient in exact.items():
        rounding = 2**-7 * gradient.norm() + 1e-5 * largest
        assert (ours[key] - gradient).norm() <= 3 * (theirs[key] - gradient).norm() + rounding, key
