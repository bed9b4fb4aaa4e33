"""Real weights from the Hugging Face hub. These tests are skipped where it cannot be reached."""

import copy
from pathlib import Path

import pytest
import timm
import torch
import transformers as hf
import yoke
from matching import step_in_pytorch
from models import without_dropout
from PIL import Image
from test_checkpoints import photo, predicted


def fetched(load, name, **options):
    try:
        return load(name, **options)
    except OSError as error:
        pytest.skip(f"{name} cannot be had: {error}")


def test_distilgpt2_fine_tunes_along_pytorchs_curve_and_then_generates():
    model = without_dropout(fetched(hf.AutoModelForCausalLM.from_pretrained, "distilbert/distilgpt2"))
    tokenizer = fetched(hf.AutoTokenizer.from_pretrained, "distilbert/distilgpt2")
    page = tokenizer((Path(__file__).parents[2] / "LICENSE").read_text(), return_tensors="pt")["input_ids"]
    twin = copy.deepcopy(model)
    ours, theirs = (torch.optim.AdamW(m.parameters(), lr=2e-4) for m in (model, twin))
    schedulers = [hf.get_cosine_schedule_with_warmup(optimizer, 2, 8) for optimizer in (ours, theirs)]
    prompt = {"input_ids": page[:, :12], "max_new_tokens": 12, "do_sample": False}
    untrained = model.generate(**prompt)

    losses, expected = [], []
    with yoke.Trainer(model, ours, clip_norm=1.0) as trainer:
        for ids in [page] + [page[0, :96].view(2, 48)] * 6:
            losses.append(float(trainer.step(input_ids=ids, labels=ids)))
            expected.append(step_in_pytorch(twin, theirs, None, input_ids=ids, labels=ids, clip_norm=1.0))
            for scheduler in schedulers:
                scheduler.step()
        generated = model.generate(**prompt)
    print(page.shape, losses, expected, tokenizer.decode(generated[0]))
    assert losses[0] == pytest.approx(expected[0], abs=1e-4)
    assert losses == pytest.approx(expected, abs=1e-3) and losses[-1] < losses[1] / 2
    assert torch.equal(generated, twin.generate(**prompt)) and not torch.equal(generated, untrained)


def test_resnet18_gives_timms_logits_from_a_jpeg_file(tmp_path):
    model = fetched(timm.create_model, "resnet18.a1_in1k", pretrained=True).eval()
    yoke.save(model, (torch.zeros(1, 3, 224, 224),), tmp_path / "resnet18.safetensors")
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    for size in ((500, 375), (1200, 1600), (32, 32)):
        file = photo(tmp_path / "photo.jpg", *size)
        difference = predicted(tmp_path / "resnet18.safetensors", file) - model(transform(Image.open(file))[None])
        print(size, difference.abs().max())
        assert difference.abs().max() < 0.05
