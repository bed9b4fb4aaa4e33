"""One small model from each of 30 timm families and 10 transformers families. Run it with `pytest -m families`."""

import pytest
import torch
import transformers as hf
from matching import assert_matches
from models import BATCH, SIZES, SPECIAL, bert, classified, gpt2, image_case, llama, next_words, text_case, tokens

pytestmark = pytest.mark.families

TIMM = {
    "resnet18": {},
    "densenet121": {},
    "vgg11_bn": {"size": 32},
    "inception_v3": {"size": 107},
    "xception41": {},
    "mobilenetv3_small_050": {},
    "tf_efficientnet_b0": {},
    "regnety_002": {},
    "convnext_atto": {},
    "ghostnet_050": {},
    "repvgg_a0": {},
    "resnest14d": {},
    "res2net50_26w_4s": {},
    "dm_nfnet_f0": {"size": 32},
    "dla46_c": {},
    "cs3darknet_s": {},
    "ese_vovnet19b_dw": {},
    "rexnet_100": {},
    "vit_tiny_patch16_224": {"img_size": 64},
    "swin_tiny_patch4_window7_224": {"img_size": 64, "window_size": 4, "depths": (2, 2, 2, 2)},
    "beit_base_patch16_224": {"img_size": 64, "embed_dim": 96, "depth": 4},
    "cait_xxs24_224": {"img_size": 64, "depth": 4},
    "xcit_nano_12_p16_224": {},
    "mixer_s16_224": {"img_size": 64},
    "poolformer_s12": {},
    "pvt_v2_b0": {},
    "mobilevit_xxs": {},
    "levit_128s": {"size": 128, "img_size": 128},
    "maxvit_pico_rw_256": {"img_size": 64},
    "eva02_tiny_patch14_224": {"size": 56, "img_size": 56},
}


def translated():
    return tokens(padded=True) | {"labels": tokens(length=7)["input_ids"]}


def transcribed():
    return {"input_features": torch.randn(BATCH, 8, 20), "labels": tokens(length=7)["input_ids"]}


def captioned():
    return tokens(padded=True) | {"pixel_values": torch.randn(BATCH, 3, 16, 16), "return_loss": True}


TWO_STACKS = {"d_model": 24, "dropout": 0.0, "decoder_start_token_id": 0, **SPECIAL}
for stack in ("encoder", "decoder"):
    TWO_STACKS |= {f"{stack}_layers": 2, f"{stack}_attention_heads": 3, f"{stack}_ffn_dim": 40}


def t5():
    sizes = {"d_model": 24, "d_kv": 8, "d_ff": 40, "num_layers": 2, "num_heads": 3}
    return hf.T5ForConditionalGeneration(hf.T5Config(dropout_rate=0.0, decoder_start_token_id=0, **sizes, **SPECIAL))


def whisper():
    config = hf.WhisperConfig(num_mel_bins=8, max_source_positions=10, max_target_positions=16, **TWO_STACKS)
    return hf.WhisperForConditionalGeneration(config)


def clip():
    vision = {"image_size": 16, "patch_size": 8, **SIZES}
    return hf.CLIPModel(hf.CLIPConfig(text_config=SIZES | SPECIAL, vision_config=vision, projection_dim=16))


TRANSFORMERS = {
    "gpt2": (gpt2, next_words),
    "llama": (llama, next_words),
    "bert": (bert, lambda: classified(padded=True)),
    "roberta": (lambda: hf.RobertaForMaskedLM(hf.RobertaConfig(**SIZES, **SPECIAL)), lambda: next_words(padded=True)),
    "t5": (t5, translated),
    "bart": (lambda: hf.BartForConditionalGeneration(hf.BartConfig(**TWO_STACKS)), translated),
    "gpt_neox": (lambda: hf.GPTNeoXForCausalLM(hf.GPTNeoXConfig(rotary_pct=0.5, **SIZES, **SPECIAL)), next_words),
    "mixtral": (lambda: hf.MixtralForCausalLM(hf.MixtralConfig(num_key_value_heads=2, **SIZES, **SPECIAL)), next_words),
    "whisper": (whisper, transcribed),
    "clip": (clip, captioned),
}


KNOWN = {
    "dla46_c": "in f32, rounding carries values across its ReLUs by chance",
    "mixtral": "Yoke cannot route experts",
}


def marked(names):
    return [
        pytest.param(name, marks=[pytest.mark.xfail(reason=KNOWN[name])] if name in KNOWN else []) for name in names
    ]


@pytest.mark.parametrize("name", marked(TIMM))
def test_timm(name):
    assert_matches(image_case(name, **TIMM[name]))


@pytest.mark.parametrize("name", marked(TRANSFORMERS))
def test_transformers(name):
    make_model, make_batch = TRANSFORMERS[name]
    assert_matches(text_case(make_model(), make_batch))
