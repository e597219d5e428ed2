"""Runs the five RPCs on a photograph through a real server, and draws the result."""

import contextlib
import re
import shlex
import subprocess
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

REPOSITORY = Path(__file__).resolve().parents[1]
PROGRAMS = REPOSITORY / "build/bin"
WORK = REPOSITORY / "build/demo"
COMMANDS = [
    "slice photo.npy '20:280, 100:400' -o cropped.npy",
    "reverse cropped.npy --axes 1 -o flipped.npy",
    "reverse-sequence cropped.npy --lengths lengths.npy --batch-axis 0 --seq-axis 1 -o rows.npy",
    "promote --shape 260,300,3 --shape 3 --dtype uint8 --dtype float16",
    "infer-format --shape 1,3,260,300 --dtype float16 --format NC1HWC0",
]
CAPTIONS = {
    "photo": "before",
    "cropped": "slice",
    "flipped": "slice, then reverse",
    "rows": "slice, then reverse-sequence",
}


@contextlib.contextmanager
def running_server() -> Iterator[str]:
    """Yields its address."""
    command = [str(PROGRAMS / "restride-server"), "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr is not None
            line = server.stderr.readline()
            listening = re.search(r'address="(.+?)"', line)
            if not listening:
                raise SystemExit(f"the server did not start: {line}")
            yield listening[1]
        finally:
            server.terminate()
            print("\nThe server's log:\n" + server.communicate()[1])


def draw(path: Path) -> None:
    margin, caption_height = 16, 32
    panels = [Image.fromarray(np.load(WORK / f"{name}.npy")) for name in CAPTIONS]
    width = sum(panel.width + margin for panel in panels) + margin
    sheet = Image.new("RGB", (width, panels[0].height + caption_height + 2 * margin), "white")
    left = margin
    for panel, caption in zip(panels, CAPTIONS.values(), strict=True):
        ImageDraw.Draw(sheet).text((left, margin), caption, "black", ImageFont.load_default(20))
        sheet.paste(panel, (left, margin + caption_height))
        left += panel.width + margin
    sheet.save(path)


def main() -> None:
    WORK.mkdir(exist_ok=True)
    np.save(WORK / "photo.npy", np.asarray(Image.open(REPOSITORY / "docs/photos/cat.jpg")))
    np.save(WORK / "lengths.npy", np.repeat([300, 0], 130))  # mirrors the upper half only
    with running_server() as address:
        print(f"The server listens on {address}.")
        for command in COMMANDS:
            print(f"\n$ restride {command}", flush=True)
            arguments = [*shlex.split(command), "--server", address]
            subprocess.run([PROGRAMS / "restride", *arguments], cwd=WORK, check=True)
    picture = WORK / "before-and-after.png"
    draw(picture)
    print(f"The picture is in {picture.relative_to(REPOSITORY)}")


if __name__ == "__main__":
    main()
