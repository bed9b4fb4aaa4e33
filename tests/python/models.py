"""Small versions of public models, with five batches of four samples each."""

import copy

import timm
import torch
import transformers as hf
from matching import Case, flat, loss_in_pytorch
from torch import nn
from torch.nn import functional as F

STEPS, BATCH, WORDS, LENGTH = 5, 4, 50, 12


def without_dropout(model):
    for module in model.modules():
        if isinstance(module, nn.Dropout):
            module.p = 0.0
        if hasattr(module, "drop_prob"):
            module.drop_prob = 0.0
    return model.train()


def with_gentle_rate(case):
    """A fresh network of batch norms is so steep that a usual rate would amplify rounding until no two runs agree."""
    model = copy.deepcopy(case.model)
    gradients = torch.autograd.grad(
        loss_in_pytorch(model, case.loss, case.batches[0], {}), list(model.parameters()), allow_unused=True
    )
    case.lr = float(1e-5 * flat(model.parameters()).norm() / flat(g for g in gradients if g is not None).norm())
    return case


def image_case(name, size=64, **options):
    return images_for(timm.create_model(name, num_classes=10, drop_rate=0.0, **options), size)


def mobilenetv2():
    """Three stages of its seven. With all, rounding carries values across a ReLU6's bounds, and f32 errs by chance."""
    model = timm.create_model("mobilenetv2_050", num_classes=10)
    model.blocks, model.conv_head = model.blocks[:3], nn.Conv2d(16, 1280, 1, bias=False)
    return images_for(model, 24)


def images_for(model, size):
    batches = [(torch.randn(BATCH, 3, size, size), torch.randint(10, (BATCH,))) for _ in range(STEPS)]
    return with_gentle_rate(Case(without_dropout(model), batches, F.cross_entropy))


def tokens(padded=False, length=LENGTH, left=False):
    ids = torch.randint(3, WORDS, (BATCH, length))
    if not padded:
        return {"input_ids": ids}
    mask = (torch.arange(length) < torch.randint(3, length + 1, (BATCH, 1))).long()
    mask = mask.flip(1) if left else mask
    return {"input_ids": ids.masked_fill(mask == 0, 1), "attention_mask": mask}


def next_words(padded=False, left=False):
    batch = tokens(padded, left=left)
    return batch | {"labels": batch["input_ids"].masked_fill(batch["input_ids"] == 1, -100)}


def classified(padded=False):
    return tokens(padded) | {"labels": torch.randint(2, (BATCH,))}


def text_case(model, make_batch):
    return Case(without_dropout(model), [make_batch() for _ in range(STEPS)], lr=0.05)


SPECIAL = {"vocab_size": WORDS, "bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 2}
SIZES = {"hidden_size": 24, "intermediate_size": 40, "num_hidden_layers": 2, "num_attention_heads": 6}


def gpt2(**options):
    return hf.GPT2LMHeadModel(hf.GPT2Config(n_embd=24, n_head=3, n_layer=2, n_positions=32, **SPECIAL, **options))


def llama():
    return hf.LlamaForCausalLM(hf.LlamaConfig(num_key_value_heads=2, tie_word_embeddings=True, **SIZES, **SPECIAL))


def bert():
    return hf.BertForSequenceClassification(hf.BertConfig(max_position_embeddings=32, **SIZES, **SPECIAL))


class UNet(nn.Module):
    def __init__(self):
        super().__init__()

        def block(inputs, outputs):
            return nn.Sequential(
                nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)
            )

        self.first, self.second, self.bottom = block(3, 8), block(8, 16), block(16, 16)
        self.up, self.third, self.last = nn.ConvTranspose2d(16, 16, 2, 2), block(32, 8), block(16, 8)
        self.classes = nn.Conv2d(8, 3, 1)

    def forward(self, x):
        large = self.first(x)
        medium = self.second(F.max_pool2d(large, 2))
        y = self.third(torch.cat([self.up(self.bottom(F.max_pool2d(medium, 2))), medium], 1))
        y = F.interpolate(y, scale_factor=2, mode="bilinear", align_corners=True)
        return self.classes(self.last(torch.cat([y, large], 1)))


def unet():
    batches = [(torch.randn(BATCH, 3, 16, 24), torch.randint(3, (BATCH, 16, 24))) for _ in range(STEPS)]
    return Case(UNet(), batches, F.cross_entropy)


PUBLIC_MODELS = {
    "resnet50": lambda: image_case("resnet50", layers=(1, 1, 1, 1), channels=(8, 8, 16, 16), zero_init_last=False),
    "mobilenetv2": mobilenetv2,
    "vit": lambda: image_case("vit_base_patch16_224", 48, img_size=48, embed_dim=24, depth=2, num_heads=3),
    "bert": lambda: text_case(bert(), classified),
    "llama": lambda: text_case(llama(), next_words),
    "gpt2": lambda: text_case(gpt2(), next_words),
    "unet": unet,
    "padded bert": lambda: text_case(bert(), lambda: classified(padded=True)),
    "padded llama": lambda: text_case(llama(), lambda: next_words(padded=True)),
    "padded gpt2": lambda: text_case(gpt2(), lambda: next_words(padded=True, left=True)),
}
