"""Follows the README and the guides, block by block, in a folder with the files that they mention.

`sh` and `python` blocks run. A block after "`study/FILE`:" is saved there. Other `cpp` blocks fill the numbered
holes of the page's program in docs/, or else are a whole program. `bash` blocks install Yoke or take minutes, so they
do not run.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import yoke
from PIL import Image
from test_pretrained import fetched
from torch import nn
from torch.nn import functional as F

ROOT, BUILD = Path(__file__).parents[2], Path(yoke.__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs/guides").glob("*.md"))]
CNN = """{"input": [3, 8, 8], "layers": [{"type": "conv2d", "filters": 2, "kernel": 3}, {"type": "flatten"},
                                         {"type": "dense", "units": 3}]}"""
EXPECTED = {
    "README": ["Epoch: 19"],
    "tutorial": ["new/0.png\tlime\t", " a time\n", "unknown.csv:0\tcherry\t", "unknown.csv:1\tlime\t", "lime cherry"],
    "python": ["photo.jpg\t"],
    "graphs": ["0 wrong gradients"],
    "extending": ["y = 1.5, and 1 parameter"],
    "experiments": ["12 runs succeeded"],
    "own-policy": ["12 runs succeeded"],
    "simulation": ["100 runs succeeded"],
}

pytestmark = pytest.mark.skipif(not (BUILD / "include").exists(), reason="the package is not in a build folder")


def shell(script):
    done = subprocess.run(["bash", "-eo", "pipefail", "-c", script], capture_output=True, text=True, check=False)
    assert done.returncode == 0, f"{script}\n{done.stderr}"
    return done.stdout


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(BUILD / "bin"), prepend=":")
    for variable in ("OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "OMPI_MCA_rmaps_base_oversubscribe"):
        monkeypatch.setenv(variable, "1")
    os.symlink(BUILD, "build")
    for name in ("examples", "include", "scripts"):
        os.symlink(ROOT / name, name)
    Path("study").mkdir()
    rng = np.random.default_rng(0)
    for folder, channel, count in (
        ("photos/cherry", 0, 10),
        ("photos/lime", 1, 10),
        ("photos/plum", 2, 10),
        ("new", 1, 1),
    ):
        Path(folder).mkdir(parents=True)
        for number in range(count):
            pixels = rng.integers(60, size=(20, 24, 3)) + 180 * (np.arange(3) == channel)
            Image.fromarray(pixels.astype(np.uint8)).save(f"{folder}/{number}.png")
    for name in ("photo.jpg", "cat.jpg", "new/basket.jpg"):
        Image.open("new/0.png").save(name)
    Path("book.txt").write_text("Once upon a time\n" * 500)
    Path("cnn.json").write_text(CNN)


def readers_program():
    """The names that the Python blocks take for granted."""
    model = nn.Sequential(nn.Conv2d(3, 2, 3), nn.Flatten(), nn.Linear(72, 2))
    images = torch.randn(4, 3, 8, 8)
    loader = [(images, torch.randint(2, (4,)))] * 2
    return {"torch": torch, "F": F, "model": model, "images": images, "loader": loader}


def prepare(page, names):
    if page == "saving":
        yoke.save(timm.create_model("resnet18"), (torch.zeros(1, 3, 32, 32),), "resnet18.safetensors")
        yoke.save(names["model"], (names["images"],), "yoke.safetensors", preprocess={"scale": "pixels"})
        shutil.copy("yoke.safetensors", "model.safetensors")
    if page in ("simulation", "own-policy") and not (BUILD / "lib/libyoke_simulator.so").exists():
        pytest.skip("there is no simulator; run scripts/setup --simulator")


def run_program(page, fragments):
    template = Path(__file__).with_name("docs") / f"{page}.cpp.in"
    source = template.read_text() if template.exists() else "@1@"
    for number, fragment in enumerate(fragments, 1):
        assert f"@{number}@" in source, f"{template} has no place for\n{fragment}"
        source = source.replace(f"@{number}@", fragment)
    Path("page.cpp").write_text(source)
    flags = f"-std=c++20 -Iinclude -Ibuild/include -Iexamples -Lbuild/lib -lyoke -Wl,-rpath,{BUILD}/lib"
    return shell(f"c++ page.cpp {flags} -o page && ./page")


@pytest.mark.parametrize("file", PAGES, ids=lambda file: file.stem)
def test_the_page_can_be_followed(file, workspace):
    names, output, fragments = readers_program(), "", []
    prepare(file.stem, names)
    for saved_as, language, block in re.findall(r"(?s)(?:`(study/\S+)`:\n\n)?```(\w*)\n(.*?)```", file.read_text()):
        if saved_as:
            Path(saved_as).write_text(block)
        elif language == "sh":
            output += shell(block)
        elif language == "python":
            if "pretrained=True" in block:  # without the hub, the page is followed only this far
                fetched(timm.create_model, "resnet18.a1_in1k", pretrained=True)
            exec(block, names)
        elif language == "cpp":
            fragments.append(block)
    if fragments:
        output += run_program(file.stem, fragments)
    for text in EXPECTED.get(file.stem, []):
        assert text in output
    if file.stem == "own-policy":
        assert "by_shard" in Path("study/results/figures/model-1-step-time.svg").read_text()
    if file.stem == "tutorial":
        assert output.count("new/0.png\tlime\t") == 2  # from the small network, and from ResNet
        original, tuned = names["model"].state_dict(), yoke.load_weights("mine.safetensors")
        changed = {key for key, old in original.items() if old.is_floating_point() and not torch.equal(old, tuned[key])}
        assert changed == {"fc.weight", "fc.bias"}


def test_the_references_fragments_run(workspace):
    text = "".join(file.read_text() for file in sorted((ROOT / "docs/reference").glob("*.md")))
    table = "a,b,c,d,label\n" + "".join(f"{row % 3},{row},1.5,{-row},{'xyz'[row % 3]}\n" for row in range(30))
    for name in ("fruit.csv", "iris.csv"):
        Path(name).write_text(table)
    assert "accuracy 1.00" in run_program("reference", re.findall(r"(?s)```cpp\n(.*?)```", text))
