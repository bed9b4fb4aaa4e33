"""Whether `lookahead` keeps up with dmda and with the best fixed placement, at layer grain with one shard."""

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from timing import (
    HAS_GPU,
    PROGRAMS,
    SECONDS,
    Yoke,
    all_ready,
    await_exits,
    fastest,
    interleaved,
    model_path,
    print_table,
)

CPU, GPU = ("cpu", "cuda") if HAS_GPU else ("cpu1", "cpu0")
SETTINGS = {"YOKE_GRAIN": "layer", "YOKE_SHARDS": "1"} | ({} if HAS_GPU else {"YOKE_EMULATE": "1,3"})


def calibrate(name: str, batch: int, cache: Path) -> list[str]:
    """Trains briefly under dmda, and returns the names of the step's tasks."""
    stats = subprocess.run(
        [PROGRAMS / "bench_step", model_path(name), str(batch), "f32", "u8"],
        env=os.environ | SETTINGS | {"STARPU_SCHED": "dmda", "YOKE_CACHE": str(cache), "YOKE_STATS": "1"},
        input=str(SECONDS),
        capture_output=True,
        text=True,
        check=True,
    ).stderr
    rows = stats.split("\ntask ")[1].split("\nplan:")[0].splitlines()[1:]
    return list(dict.fromkeys(row.split()[0] for row in rows if not row.startswith((" ", "calibration"))))


def placements(tasks: Sequence[str]) -> Iterator[tuple[str, dict[str, str]]]:
    """Everything on one device, and each cut of the layers both ways round."""
    numbers = {task: int(head) for task in tasks if (head := task.split(".")[0]).isdigit()}
    layers = sorted(set(numbers.values()))
    # The batch goes with the first layer, and the loss with the last.
    layer_of = {task: layers[0] if task == "batch" else layers[-1] for task in tasks} | numbers
    for first, second in ((CPU, GPU), (GPU, CPU)):
        yield f"all on {first}", dict.fromkeys(tasks, first)
        for cut in layers[1:]:
            yield f"{first}, {second} from {cut}", {task: first if layer_of[task] < cut else second for task in tasks}


def row(name: str, batch: int, folder: Path) -> list[str]:
    tasks = calibrate(name, batch, folder / "calibrated")

    def start(policy: str, placement: Mapping[str, str]) -> Yoke:
        own = Path(tempfile.mkdtemp(dir=folder))  # a run updates its models, which no other run may see
        shutil.copytree(folder / "calibrated", own / "cache")
        (own / "placement.json").write_text(json.dumps(placement))
        files = {"YOKE_CACHE": str(own / "cache"), "YOKE_PLACEMENT": str(own / "placement.json")}
        return Yoke(name, batch, SETTINGS | files | {"STARPU_SCHED": policy}, stored="u8")

    rivals = {policy: start(policy, {}) for policy in ("lookahead", "dmda")}
    fixed = {title: start("fixed", placement) for title, placement in placements(tasks)}
    best = fastest(fixed, 2)  # one timing may mislead
    times = interleaved(all_ready(rivals) | best | {f"all on {on}": fixed[f"all on {on}"] for on in (CPU, GPU)})
    winner = min(best, key=times.__getitem__)
    return [
        f"{name} {batch}",
        *(f"{times[policy]:,.1f}" for policy in ("lookahead", "dmda")),
        f"{times[winner]:,.1f} ({winner})",
        *(f"{times[f'all on {device}']:,.1f}" for device in (CPU, GPU)),
        *(f"{times['lookahead'] / times[rival]:.2f}" for rival in ("dmda", winner)),
    ]


def run(workloads: Sequence[tuple[str, int]]) -> None:
    if not HAS_GPU:
        print(f"\nThere is no GPU, so the workers are emulated: {GPU} stands for it, and {CPU} is three times slower.")
    header = ["Workload" if HAS_GPU else "Workload (emulated)", "lookahead us", "dmda us", "Best fixed us"]
    header += [f"All on {device} us" for device in (CPU, GPU)]
    with tempfile.TemporaryDirectory() as folder:
        rows = (row(name, batch, Path(folder)) for name, batch in workloads)
        print_table([*header, "lookahead / dmda", "lookahead / best fixed"], rows)
        await_exits()  # they save their models into the folder
