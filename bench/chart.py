"""Draws how many times faster than its fastest peer Yoke is on each workload."""

import math
from collections.abc import Mapping
from pathlib import Path

COLOURS = {"gpu": "#2a7f62", "cpu": "#3b6ea5"}
WIDTH, LEFT, TOP, ROW = 760, 210, 64, 38


def draw(ratios: Mapping[str, Mapping[str, float]], title: str, caption: str, file: Path) -> None:
    """`ratios[workload][device]`, on a logarithmic axis on which bars start at 1."""
    values = [ratio for devices in ratios.values() for ratio in devices.values()]
    least, most = math.floor(math.log2(min(*values, 1) / 1.3)), math.ceil(math.log2(max(*values, 2)))
    bottom = TOP + ROW * len(ratios)

    def x_of(ratio: float) -> float:
        return round(LEFT + (math.log2(ratio) - least) / (most - least) * (WIDTH - LEFT - 50), 1)

    def text(x: float, y: float, words: str, style: str = "") -> str:
        return f'<text x="{x}" y="{y}" {style}>{words}</text>'

    parts = [
        '<rect width="100%" height="100%" fill="#fff"/>',
        text(16, 26, title, 'font-size="16" font-weight="bold"'),
        text(16, bottom + 44, caption, 'font-size="11" fill="#555"'),
    ]
    shown = [device for device in COLOURS if any(device in devices for devices in ratios.values())]
    for i, device in enumerate(shown):
        parts.append(text(LEFT + 70 * i, 50, f"&#9632; {device.upper()}", f'fill="{COLOURS[device]}"'))
    for power in range(least, most + 1):
        x = x_of(2**power)
        parts.append(f'<path d="M{x} {TOP}V{bottom}" stroke="{"#ddd" if power else "#333"}"/>')
        parts.append(text(x, bottom + 18, f"{2**power:g}&#215;", 'text-anchor="middle"'))
    for row, (workload, devices) in enumerate(ratios.items()):
        parts.append(text(LEFT - 10, TOP + ROW * row + 23, workload, 'text-anchor="end"'))
        for device, ratio in devices.items():
            y, (start, end) = (
                TOP + ROW * row + 19 + 15 * (shown.index(device) - len(shown) / 2),
                sorted((x_of(1), x_of(ratio))),
            )
            parts.append(f'<rect x="{start}" y="{y}" width="{end - start:.1f}" height="14" fill="{COLOURS[device]}"/>')
            parts.append(text(end + 5, y + 11, f"{ratio:.2f}&#215;", 'font-size="11"'))
    head = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 58}" font-family="sans-serif"'
    file.write_text("\n".join([f'{head} font-size="13">', *parts, "</svg>\n"]))
