"""The kernel results as a bar chart."""

OURS, THEIRS = "#1f6feb", "#9aa4af"
LEFT, UNIT, ROW = 120, 340, 30  # UNIT is the length of memcpy's bar


def text(x, y, words, anchor="start", colour="#24292f"):
    return f'<text x="{x:.0f}" y="{y}" text-anchor="{anchor}" fill="{colour}">{words}</text>'


def draw(results):
    kernels = [result for result in results if "memcpy" in result["seconds"]]
    height = 44 + ROW * len(kernels)
    parts = [
        '<rect width="100%" height="100%" fill="white"/>',
        text(LEFT, 20, "restride", colour=OURS),
        text(LEFT + 70, 20, "best peer", colour="#57606a"),
        text(LEFT + UNIT, 20, "speed of memcpy", "middle"),
        f'<path d="M{LEFT + UNIT} 26V{height - 6}" stroke="#d0d7de"/>',
    ]
    for number, result in enumerate(kernels):
        seconds, top = dict(result["seconds"]), 34 + ROW * number
        memcpy, ours = seconds.pop("memcpy"), seconds.pop("restride")
        del seconds["fastest_copy"]
        parts.append(text(LEFT - 8, top + 15, result["case"], "end"))
        for y, time, colour in [(top, ours, OURS), (top + 12, min(seconds.values()), THEIRS)]:
            width = UNIT * memcpy / time
            parts.append(
                f'<rect x="{LEFT}" y="{y}" width="{width:.0f}" height="11" fill="{colour}"/>'
            )
            parts.append(text(LEFT + width + 4, y + 10, f"{memcpy / time:.2f}"))
    size = f'width="{LEFT + 2 * UNIT}" height="{height}" font-family="sans-serif" font-size="12"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *parts, "</svg>\n"])
