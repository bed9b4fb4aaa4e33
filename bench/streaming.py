"""two_conv on 64x64 colour images, streamed from 256x256 JPEG files: its speed beside PyTorch's, and its memory."""

import json
import os
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

import photos
from model_files import model_path
from timing import CPU_ONLY, GPU_ONLY, HAS_GPU, PROGRAMS, Timer, interleaved, print_table

IMAGES, BATCH = (20_000, 256) if HAS_GPU else (500, 16)
SIDE = 64
RATE = 0.02  # as in stream.cpp
BAR = 1.5


class StreamedYoke:
    """A timer of whole epochs, in microseconds per image. It is a process that uses no CPU between them."""

    def __init__(self, model: Path, folder: Path, variables: Mapping[str, str]) -> None:
        dtype = "f32" if variables == CPU_ONLY else "tf32"
        self.process = subprocess.Popen(
            [PROGRAMS / "bench_stream", model, folder, str(BATCH), dtype],
            env=os.environ | dict(variables),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.plan, self.accuracy = "", 0.0

    def answer(self) -> str:
        assert self.process.stdout
        if line := self.process.stdout.readline():
            return line.strip()
        raise RuntimeError("bench_stream failed")

    def ready(self) -> "StreamedYoke":
        self.plan = self.plan or self.answer()
        return self

    def __call__(self, _seconds: float = 0) -> float:
        print(file=self.ready().process.stdin, flush=True)
        time, self.accuracy = map(float, self.answer().split())
        return time

    def peak_megabytes(self) -> float:
        """Ends the process."""
        assert self.process.stdin
        self.process.stdin.close()
        return os.wait4(self.process.pid, 0)[2].ru_maxrss * 1024 / 1e6


def write_model(file: Path) -> Path:
    file.write_text(json.dumps(json.loads(model_path("two_conv").read_text()) | {"input": [3, SIDE, SIDE]}))
    return file


def memory_row(model: Path, folder: Path, images: int) -> list[str]:
    yoke = StreamedYoke(model, folder, {})
    time = yoke()
    return [f"{images:,}", f"{images * 3 * SIDE**2 / 1e6:,.0f}", f"{1e6 / time:,.0f}", f"{yoke.peak_megabytes():,.0f}"]


def pytorch_timers(model: Path, folder: Path) -> dict[str, Timer]:
    """The best of some DataLoader settings. Pillow shrinks as Yoke does, or more coarsely, which is faster."""
    import torch
    from loader_peer import DEVICE, Epochs, Folder, Training, best_setting
    from torch_model import loss_of, make_model

    description = json.loads(model.read_text())
    module = make_model(description).to(DEVICE, memory_format=torch.channels_last)
    training = Training(
        lambda x, y: loss_of(description, module, x / 255, y), torch.optim.SGD(module.parameters(), RATE)
    )
    coarse, fine = Folder(folder, SIDE, draft=SIDE), Folder(folder, SIDE, draft=2 * SIDE)
    workers, prefetch = best_setting(training, coarse, BATCH)
    return {
        f"PyTorch, {workers} workers, prefetch {prefetch}, JPEG decoded at {images.draft} pixels": Epochs(
            training, images, BATCH, workers, prefetch
        )
        for images in (coarse, fine)
    }


def run() -> None:
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        model, folder = write_model(root / "model.json"), photos.generate(root / "photos", IMAGES)
        kilobytes = sum(file.stat().st_size for file in folder.glob("0/*")) * photos.CLASSES / IMAGES / 1e3
        print(f"\n{IMAGES:,} JPEG files of {kilobytes:.0f} kB, batch {BATCH}")

        # Every process starts before PyTorch is loaded, since a child's peak memory starts from its parent's.
        yokes = {"Yoke": StreamedYoke(model, folder, {}).ready()}
        if HAS_GPU:  # either device alone takes many seconds for an epoch, so it gets every tenth file
            tenth = photos.thinned(folder, root / "tenth", 10)
            yokes["Yoke, STARPU_NCUDA=0"] = StreamedYoke(model, tenth, CPU_ONLY).ready()
            yokes["Yoke, STARPU_NCPU=0"] = StreamedYoke(model, tenth, GPU_ONLY).ready()
        larger = photos.repeated(folder, root / "larger", 10)
        memory = [memory_row(model, folder, IMAGES), memory_row(model, larger, 10 * IMAGES)]
        print_table(["Files", "Decoded MB", "Images/s, first epoch", "Peak MB"], memory)

        peers = pytorch_timers(model, folder)
        times = interleaved({**yokes, **peers})
        rows = (
            [name, f"{1e6 / time:,.0f}", f"{time / times['Yoke']:.2f}", yokes[name].plan if name in yokes else ""]
            for name, time in times.items()
        )
        print_table(["Streamed", "Images/s", "Time / Yoke's", "Plan"], rows)
        is_met = all(time >= times["Yoke"] * (BAR if name in peers else 1) for name, time in times.items())
        print(f"\nThe bar, {BAR}x PyTorch and faster than either device alone, is {'met' if is_met else 'missed'}.")
        if (accuracy := yokes["Yoke"].accuracy) < 3 / photos.CLASSES:
            raise SystemExit(f"Yoke reached an accuracy of only {accuracy:.0%}")
