"""Times the loading of 785-column CSV files by Yoke and by numpy.loadtxt, each in a process of its own."""

import argparse
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

BLOCK_ROWS = 1000
NUMPY = """
import sys, time, numpy
start = time.perf_counter()
table = numpy.loadtxt(sys.argv[1], delimiter=",", dtype=sys.argv[2])
print(len(table), time.perf_counter() - start)
"""


def write_table(path: Path, rows: int, kind: str) -> None:
    """Writes a label and 784 pixels a row, half of them zero as in Fashion-MNIST; as bytes or as fractions of 1."""
    generator = random.Random(0)
    spellings = [str(value) if kind == "uint8" else f"{value / 255:.6f}" for value in range(256)]
    block = "".join(
        f"{row % 10}," + ",".join(generator.choices(spellings, [255] + [1] * 255, k=784)) + "\n"
        for row in range(BLOCK_ROWS)
    )
    with path.open("w") as file:
        file.writelines([block] * (rows // BLOCK_ROWS))


def measure(command: list[str], rows: int) -> tuple[float, float]:
    """Returns the seconds that the command reports, and its peak memory in MB."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        words = process.stdout.read().split()
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0 or int(words[0]) != rows:
        sys.exit(f"{command[0]} did not read {rows} rows")
    return float(words[1]), usage.ru_maxrss * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="build/bin/bench_csv_load")
    parser.add_argument("--rows", type=int, nargs="+", default=[60_000, 600_000], help="multiples of 1000")
    parser.add_argument("--kinds", nargs="+", choices=["uint8", "float64"], default=["uint8", "float64"])
    parser.add_argument("--repeats", type=int, default=3, help="the fastest run is reported")
    options = parser.parse_args()

    print("| Cells | Rows | File MB | Yoke s | Yoke MB | NumPy s | NumPy MB |\n|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for kind in options.kinds:
            for rows in options.rows:
                write_table(path, rows, kind)
                line = f"| {kind} | {rows:,} | {path.stat().st_size / 1e6:.0f} |"
                for command in ([options.program, str(path)], [sys.executable, "-c", NUMPY, str(path), kind]):
                    seconds, megabytes = min(measure(command, rows) for _ in range(options.repeats))
                    line += f" {seconds:.2f} | {megabytes:.0f} |"
                print(line, flush=True)


if __name__ == "__main__":
    main()
