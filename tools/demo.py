"""Runs the README's first example and draws its batch, and then calls the five core RPCs."""

import os
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

REPOSITORY = Path(__file__).resolve().parents[1]
PROGRAMS = Path(os.environ.get("RESTRIDE_BIN", REPOSITORY / "build/bin"))
WORK = REPOSITORY / "build/demo"
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]  # the example's
COMMANDS = [
    "slice photo.jpg '20:280, 100:400' -o cropped.png",
    "reverse cropped.png --axes 1 -o flipped.png",
    "reverse-sequence cropped.png --lengths lengths.npy --batch-axis 0 --seq-axis 1 -o rows.png",
    "promote --shape 260,300,3 --shape 3 --dtype uint8 --dtype float16",
    "infer-format --shape 1,3,260,300 --dtype float16 --format NC1HWC0",
]
CAPTIONS = {
    "photo.jpg": "before",
    "cropped.png": "slice",
    "flipped.png": "slice, then reverse",
    "rows.png": "slice, then reverse-sequence",
}

Panel = tuple[str, Image.Image]


def draw(rows: list[list[Panel]], side: int, path: Path) -> None:
    """Each picture fits a square of that side, below its caption."""
    margin, caption_height = 8, 22
    across, down = side + margin, side + caption_height + margin
    sheet = Image.new("RGB", (len(rows[0]) * across + margin, len(rows) * down + margin), "white")
    for row, panels in enumerate(rows):
        for column, (caption, picture) in enumerate(panels):
            left, top = margin + column * across, margin + row * down
            ImageDraw.Draw(sheet).text((left, top), caption, "black", ImageFont.load_default(14))
            fitted = ImageOps.pad(picture, (side, side), color="white")
            sheet.paste(fitted, (left, top + caption_height))
    sheet.save(path, quality=85)


def run_the_example() -> dict[str, Any]:
    """Returns its variables."""
    code = (REPOSITORY / "README.md").read_text().split("```python\n")[1].split("```")[0]
    print(f"The README's example, which starts a server of its own:\n\n{code}", flush=True)
    (WORK / "example.py").write_text(code)
    return runpy.run_path(str(WORK / "example.py"))


def show_the_loader(picture: Path) -> None:
    example = run_the_example()
    dataset, batch = example["dataset"], example["batch"]
    paths = [Path(dataset[index]["image"]) for index in batch["index"]]
    files: list[Panel] = [(f"{path.parent.name}/{path.name}", Image.open(path)) for path in paths]
    pixels = (batch["image"].transpose(0, 2, 3, 1) * STD + MEAN) * 255
    samples = [
        (f"sample {place}, label {label}", Image.fromarray(pixels[place].round().astype(np.uint8)))
        for place, label in enumerate(batch["label"])
    ]
    draw([files, samples], 136, picture)


def show_the_core_rpcs(picture: Path) -> None:
    print("\nThe five core RPCs, from the command line, which runs the service in its own process:")
    shutil.copyfile("docs/photos/cat.jpg", WORK / "photo.jpg")
    np.save(WORK / "lengths.npy", np.repeat([300, 0], 130))  # mirrors the upper half only
    for command in COMMANDS:
        print(f"\n$ restride {command}", flush=True)
        subprocess.run(["restride", *shlex.split(command)], cwd=WORK, check=True)
    draw([[(caption, Image.open(WORK / name)) for name, caption in CAPTIONS.items()]], 260, picture)


def main() -> None:
    # This checkout's programs and package, and no server of the user's.
    os.environ["PATH"] = f"{PROGRAMS.resolve()}{os.pathsep}{os.environ['PATH']}"
    os.environ.pop("RESTRIDE_SERVER", None)
    sys.path.insert(0, str(REPOSITORY / "client/python/src"))
    os.chdir(REPOSITORY)
    WORK.mkdir(parents=True, exist_ok=True)
    show_the_loader(WORK / "loader.jpg")
    show_the_core_rpcs(WORK / "core-rpcs.jpg")
    print(f"\nThe pictures are loader.jpg and core-rpcs.jpg, in {WORK.relative_to(REPOSITORY)}")


if __name__ == "__main__":
    main()
