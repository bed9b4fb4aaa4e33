"""The model file behind each name that the benchmark uses."""

import json
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
GPTS = {"gpt2": (12, 768, 12), "gpt2_medium": (24, 1024, 16), "gpt2_large": (36, 1280, 20)}
GENERATED = tempfile.TemporaryDirectory()


def gpt(blocks: int, width: int, heads: int) -> str:
    norm = {"type": "layer_norm"}
    attention = [norm, {"type": "attention", "heads": heads, "causal": True}]
    mlp = [norm, {"type": "dense", "units": 4 * width}, {"type": "gelu"}, {"type": "dense", "units": width}]
    layers = [
        {"type": "embedding", "tokens": 50304, "features": width},
        {"type": "position_embedding", "steps": 1024},
        *[{"type": "residual", "layers": attention}, {"type": "residual", "layers": mlp}] * blocks,
        norm,
        {"type": "dense", "units": 50304},
    ]
    return json.dumps({"input": [1024], "layers": layers})


def model_path(name: str) -> Path:
    if name in GPTS:
        generated = Path(GENERATED.name) / f"{name}.json"
        if not generated.exists():
            generated.write_text(gpt(*GPTS[name]))
        return generated
    example = ROOT / "examples/models" / f"{name}.json"
    return example if example.exists() else ROOT / "bench/models" / example.name
