"""Whether the planner keeps its promises: an added device never slows a step, and `auto` is near the best plan."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence

from timing import CPU_ONLY, DEVICE_SETTINGS, HAS_GPU, SECONDS, Timer, Yoke, fastest, interleaved, print_table

CORES = sorted(os.sched_getaffinity(0))
# It stops with the benchmark, even if that is killed, or it would spoil every later timing.
SPIN = f"import os\nwhile os.getppid() == {os.getpid()}: sum(range(100_000))"


def best_by_hand(name: str, batch: int, variables: Mapping[str, str]) -> Yoke:
    """Tries each grain with a range of shard counts, once each."""
    counts = {"step": {1, 2, len(CORES) // 2, len(CORES), 2 * len(CORES)}, "layer": {1, len(CORES)}}
    plans = {(grain, min(count, batch)) for grain in counts for count in counts[grain]}
    tried = {
        f"{grain} {count}": Yoke(
            name, batch, {**variables, "YOKE_GRAIN": grain, "YOKE_SHARDS": str(count)}, stored="u8"
        )
        for grain, count in sorted(plans)
    }
    return next(iter(fastest(tried, 1).values()))


def device_rows(workloads: Sequence[tuple[str, int]], by_hand: Sequence[str]) -> Iterator[list[str]]:
    for name, batch in workloads:
        # The plans by hand calibrate side by side, and their timings must not stay in the user's cache.
        with tempfile.TemporaryDirectory() as caches:
            settings = {key: values | {"YOKE_CACHE": f"{caches}/{key}"} for key, values in DEVICE_SETTINGS.items()}
            autos = {key: Yoke(name, batch, variables, stored="u8").ready() for key, variables in settings.items()}
            hands = {f"{devices} by hand": best_by_hand(name, batch, settings[devices]) for devices in by_hand}
            times = interleaved(autos | hands)
        yield [
            f"{name} {batch}",
            *(f"{times[key]:,.1f} ({yoke.plan})" for key, yoke in (autos | hands).items()),
            *([f"{times['both'] / min(times['cpu'], times['gpu']):.2f}"] if HAS_GPU else []),
            *(f"{times[devices] / times[f'{devices} by hand']:.2f}" for devices in by_hand),
            f"{max(yoke.planning_seconds for yoke in autos.values()):.2f}",
        ]


def run_devices(workloads: Sequence[tuple[str, int]], by_hand: Sequence[str]) -> None:
    header = ["Workload", *(f"{key} us" for key in DEVICE_SETTINGS), *(f"{key} by hand us" for key in by_hand)]
    header += ["both / better alone"] if HAS_GPU else []
    header += [*(f"{key}: auto / by hand" for key in by_hand), "Longest first planning, s"]
    print_table(header, device_rows(workloads, by_hand))


def small_gpu_rows(cases: Sequence[tuple[str, int, int]]) -> Iterator[list[str]]:
    for name, batch, multiprocessors in cases:
        runs = {
            devices: Yoke(name, batch, variables | {"YOKE_GPU_SMS": str(multiprocessors)}, stored="u8").ready()
            for devices, variables in DEVICE_SETTINGS.items()
        }
        times = interleaved(runs, 2 * SECONDS)
        better = min(times["cpu"], times["gpu"])
        yield [
            f"`{name}` {batch:,}",
            str(multiprocessors),
            *(f"{times[devices]:,.0f}" for devices in runs),
            f"{better / times['both']:.2f}",
            f"{better / times['cpu'] + better / times['gpu']:.2f}",
            runs["both"].plan,
        ]


def run_small_gpu(cases: Sequence[tuple[str, int, int]]) -> None:
    header = ["Workload", "Multiprocessors", "Cores us", "GPU us", "Both us", "Gain", "Possible", "Plan for both"]
    print_table(header, small_gpu_rows(cases))


def together(processes: Sequence[Yoke]) -> Timer:
    """Independent processes that run at once, as the time per step of their summed throughput."""

    def run(seconds: float) -> float:
        for process in processes:
            process.ask(seconds)
        return 1 / sum(1 / float(process.answer()) for process in processes)

    return run


def scaling_rows() -> Iterator[list[str]]:
    singles = [Yoke("two_conv", 256, CPU_ONLY, stored="u8", cores=[core]) for core in CORES]
    for single in singles:
        single.ready()
    for count in sorted({2, len(CORES)}):
        yoke = Yoke("two_conv", 256, CPU_ONLY, stored="u8", cores=CORES[:count]).ready()
        shared_queue = CPU_ONLY | {"STARPU_SCHED": "eager", "YOKE_SHARDS": str(min(4 * count, 64))}
        runs = {"dmda": yoke, "eager": Yoke("two_conv", 256, shared_queue, stored="u8", cores=CORES[:count]).ready()}
        times = interleaved({**runs, "many": together(singles[:count])}, 3 * SECONDS)
        for policy, run in runs.items():
            time, many = times[policy], times["many"]
            yield [str(count), policy, f"{time:,.0f} ({run.plan})", f"{many:,.0f}", f"{many / time:.0%}"]


def emulation_rows() -> Iterator[list[str]]:
    runs = {key: Yoke("two_conv", 256, {"YOKE_EMULATE": key}, stored="u8").ready() for key in ("1", "1,3", "1,50")}
    times = interleaved(runs, 4 * SECONDS)
    for factors, yoke in runs.items():
        yield [factors, f"{times[factors]:,.0f} ({yoke.plan})", f"{times['1'] / times[factors]:.2f}x"]


def run_cores() -> None:
    print_table(
        ["Cores", "Policy", "two_conv 256 us", "As many one-core processes us", "Share of theirs"], scaling_rows()
    )
    print_table(["YOKE_EMULATE", "two_conv 256 us (emulated)", "Against the fast worker alone"], emulation_rows())


def busy_rows(workloads: Sequence[tuple[str, int]]) -> Iterator[list[str]]:
    """Every plan is made on a quiet machine, and then as many other processes as half the cores start to spin."""
    for name, batch in workloads:
        counts = sorted({min(count, batch) for count in (1, len(CORES) // 2, len(CORES), 4 * len(CORES))} - {0})
        with tempfile.TemporaryDirectory() as cache:
            variables = CPU_ONLY | {"YOKE_CACHE": cache}
            auto = Yoke(name, batch, variables, stored="u8").ready()
            forced = {
                str(count): Yoke(name, batch, variables | {"YOKE_SHARDS": str(count)}, stored="u8").ready()
                for count in counts
            }
            auto(SECONDS)  # its first step touches new memory
            quiet = auto(5 * SECONDS)
            spinners = [subprocess.Popen([sys.executable, "-c", SPIN]) for _ in CORES[::2]]
            try:
                times = interleaved({"auto": auto, **forced}, 10 * SECONDS)
            finally:
                for spinner in spinners:
                    spinner.kill()
        best = min(forced, key=times.__getitem__)
        by_count = ", ".join(f"{count}: {times[count]:,.0f}" for count in forced)
        yield [
            f"{name} {batch}",
            f"{quiet:,.0f} ({auto.plan})",
            f"{times['auto']:,.0f}",
            by_count,
            f"{times['auto'] / times[best]:.2f}",
        ]


def run_busy(workloads: Sequence[tuple[str, int]]) -> None:
    header = ["Workload", "Quiet us", "Automatic us", "Forced shards: us", "Automatic / best forced"]
    print_table(header, busy_rows(workloads))
