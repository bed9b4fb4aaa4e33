"""Whether `lookahead` keeps up with dmda and with the best fixed placement, at layer grain."""

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from model_files import model_path
from timing import (
    HAS_GPU,
    PROGRAMS,
    SECONDS,
    Yoke,
    all_ready,
    await_exits,
    fastest,
    interleaved,
    print_table,
    short_timing,
)

CPU, GPU = ("cpu", "cuda") if HAS_GPU else ("cpu1", "cpu0")
SETTINGS = {"YOKE_GRAIN": "layer", "YOKE_SHARDS": "1"} | ({} if HAS_GPU else {"YOKE_EMULATE": "1,3"})
# Once a placement takes this many times as long as the GPU alone, the CPU is given no further layers.
HOPELESS = 3
RIVALS = ["dmda", "dmdas", "lookahead"]
WITH_SHARDS = [("basic_cnn", 64, 4), ("mlp", 256, 4), ("two_conv", 256, 4)]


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


def placements(tasks: Sequence[str], cpu_first: bool) -> Iterator[tuple[str, dict[str, str]]]:
    """Gives the CPU one more layer each time, from the first or from the last, until it has all."""
    numbers = {task: int(head) for task in tasks if (head := task.split(".")[0]).isdigit()}
    layers = sorted(set(numbers.values()), reverse=not cpu_first)
    # The batch goes with the first layer, and the loss with the last.
    layer_of = {task: min(layers) if task == "batch" else max(layers) for task in tasks} | numbers
    for count in range(1, len(layers) + 1):
        taken = layers[:count]
        title = f"all on {CPU}" if taken == layers else f"{min(taken)} to {max(taken)} on {CPU}"
        yield title, {task: CPU if layer_of[task] in taken else GPU for task in tasks}


def row(name: str, batch: int, folder: Path) -> list[str]:
    tasks = calibrate(name, batch, folder / "calibrated")

    def start(policy: str, placement: Mapping[str, str]) -> Yoke:
        own = Path(tempfile.mkdtemp(dir=folder))  # a run updates its models, which no other run may see
        shutil.copytree(folder / "calibrated", own / "cache")
        (own / "placement.json").write_text(json.dumps(placement))
        files = {"YOKE_CACHE": str(own / "cache"), "YOKE_PLACEMENT": str(own / "placement.json")}
        return Yoke(name, batch, SETTINGS | files | {"STARPU_SCHED": policy}, stored="u8")

    rivals = all_ready({policy: start(policy, {}) for policy in ("lookahead", "dmda")})
    fixed = {f"all on {GPU}": start("fixed", dict.fromkeys(tasks, GPU))}
    hopeless = HOPELESS * short_timing(fixed[f"all on {GPU}"])
    for cpu_first in (True, False):
        for title, placement in placements(tasks, cpu_first):
            if short_timing(yoke := fixed.get(title) or start("fixed", placement)) > hopeless:
                break
            fixed[title] = yoke
    best = fastest(fixed, 2)  # one timing may mislead
    times = interleaved(rivals | best)
    winner = min(best, key=times.__getitem__)
    return [
        f"{name} {batch}",
        *(f"{times[policy]:,.1f}" for policy in ("lookahead", "dmda")),
        f"{times[winner]:,.1f} ({winner})",
        *(f"{times['lookahead'] / times[rival]:.2f}" for rival in ("dmda", winner)),
    ]


def shards_row(name: str, batch: int, shards: int) -> list[str]:
    variables = SETTINGS | {"YOKE_SHARDS": str(shards)}
    runs = {policy: Yoke(name, batch, variables | {"STARPU_SCHED": policy}, stored="u8").ready() for policy in RIVALS}
    times = interleaved(runs)
    ratio = times["lookahead"] / times["dmda"]
    return [f"`{name}` {batch}", str(shards), *(f"{time:,.0f}" for time in times.values()), f"{ratio:.2f}"]


def run_with_shards() -> None:
    header = ["Workload", "Shards", *(f"{policy} us" for policy in RIVALS), "lookahead / dmda"]
    print_table(header, (shards_row(*case) for case in WITH_SHARDS))


def run(workloads: Sequence[tuple[str, int]]) -> None:
    if not HAS_GPU:
        print(f"\nThere is no GPU, so the workers are emulated: {GPU} stands for it, and {CPU} is three times slower.")
    header = ["Workload" if HAS_GPU else "Workload (emulated)", "lookahead us", "dmda us", "Best fixed us"]
    with tempfile.TemporaryDirectory() as folder:
        rows = (row(name, batch, Path(folder)) for name, batch in workloads)
        print_table([*header, "lookahead / dmda", "lookahead / best fixed"], rows)
        await_exits()  # they save their models into the folder
