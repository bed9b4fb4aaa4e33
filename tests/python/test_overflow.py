"""Modules that overflow a GPU, against PyTorch."""

import copy

import pytest
import torch
import transformers as hf
import yoke
from matching import flat, step_in_pytorch
from models import without_dropout


def gpt2():
    return hf.GPT2LMHeadModel(hf.GPT2Config(vocab_size=300, n_positions=32, n_embd=320, n_layer=2, n_head=4))


def llama():
    sizes = {"hidden_size": 256, "intermediate_size": 1024, "num_hidden_layers": 3, "num_attention_heads": 4}
    # On a GPU, the loss over so many words has kernels of its own.
    return hf.LlamaForCausalLM(hf.LlamaConfig(vocab_size=2048, tie_word_embeddings=True, **sizes))


@pytest.fixture(params=["emulated", "gpu"])
def small_gpu(request, monkeypatch, has_gpu):
    if request.param == "emulated":
        monkeypatch.setenv("YOKE_EMULATE", "1,1")
    elif not has_gpu:
        pytest.skip("there is no GPU")
    monkeypatch.setenv("YOKE_SHARDS", "2x2@cpu1" if request.param == "emulated" else "2x2@cuda")
    monkeypatch.setenv("STARPU_LIMIT_CUDA_MEM", "40")


@pytest.mark.parametrize(("make", "clip_norm"), [(gpt2, None), (llama, 0.5)])
def test_a_model_larger_than_the_gpu_trains_as_in_pytorch(make, clip_norm, small_gpu, capfd):
    ours = without_dropout(make()).double()
    theirs, before = copy.deepcopy(ours), flat(ours.parameters())
    batches = [torch.randint(300, (4, length)) for length in (32, 32, 20, 32)]
    optimizers = [torch.optim.AdamW(model.parameters(), 1e-3, eps=1e-4) for model in (ours, theirs)]
    with yoke.Trainer(ours, optimizers[0], clip_norm=clip_norm) as trainer:
        for tokens in batches:
            trainer.step(input_ids=tokens, labels=tokens)
            step_in_pytorch(theirs, optimizers[1], None, input_ids=tokens, labels=tokens, clip_norm=clip_norm)

    assert "does not fit in the GPU" in capfd.readouterr().err
    change, expected = flat(ours.parameters()) - before, flat(theirs.parameters()) - before
    assert (change - expected).norm() < 1e-5 * expected.norm()
