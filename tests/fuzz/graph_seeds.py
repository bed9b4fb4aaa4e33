"""Writes into a folder the model file of each operator's test module that `yoke.save` accepts."""

import sys
import tempfile
from pathlib import Path

import torch
import yoke
from safetensors import safe_open

sys.path.insert(0, str(Path(__file__).parents[1] / "python"))
from test_operators import Probe, sources


class Output(Probe):
    def forward(self, x, i):
        return self.evaluate(x, i).reshape(x.shape[0], -1)


with tempfile.NamedTemporaryFile() as checkpoint:
    for number, source in enumerate(sources("followed")):
        try:
            yoke.save(Output(source), (torch.randn(3, 4, 6, 8), torch.randint(4, (3, 5))), checkpoint.name)
        except (yoke.Error, RuntimeError):
            continue
        with safe_open(checkpoint.name, "pt") as file:
            Path(sys.argv[1], f"{number}.json").write_text(file.metadata()["yoke.model"])
