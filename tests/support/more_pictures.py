"""WebP, GIF and BMP files, among them kinds that Pillow reads and cannot write."""

import io
import struct

import numpy as np
from PIL import Image

BMP_FIELDS = {
    "565": (16, 40, 0xF800, 0x7E0, 0x1F),
    "555": (16, 108, 0x7C00, 0x3E0, 0x1F, 0x8000),
    "bgr": (24, 52, 0xFF0000, 0xFF00, 0xFF),
    "bgrx": (32, 40, 0xFF0000, 0xFF00, 0xFF),
    "xbgr": (32, 56, 0xFF000000, 0xFF0000, 0xFF00, 0),
    "bgra": (32, 124, 0xFF0000, 0xFF00, 0xFF, 0xFF000000),
    "rgba": (32, 56, 0xFF, 0xFF00, 0xFF0000, 0xFF000000),
    "abgr": (32, 108, 0xFF000000, 0xFF0000, 0xFF00, 0xFF),
    "no-masks": (32, 56, 0, 0, 0, 0),
}


def saved(pixels, kind, **options):
    out = io.BytesIO()
    Image.fromarray(pixels.astype("uint8")).save(out, kind, **options)
    return out.getvalue()


def packed(fields):
    """Pairs of a value and its number of bits, from each byte's lowest bit up."""
    bits = [value >> i & 1 for value, count in fields for i in range(count)]
    return np.packbits(bits, bitorder="little").tobytes()


def riff(kind, body):
    return struct.pack("<4sI", kind, len(body)) + body + bytes(len(body) % 2)


def flat_lossless(height, width, groups=1):
    """A black WebP, with that many groups of prefix codes, of which it uses the last."""

    def codes(green=0, red=0):  # each of one symbol, which then takes no bits
        return [field for symbol in [green, red, 0, 0, 0] for field in [(0b101, 3), (symbol, 8)]]

    fields = [(0x2F, 8), (width - 1, 14), (height - 1, 14), (0, 4), (0, 2), (1, 1), (0, 4)]
    fields += codes((groups - 1) % 256, (groups - 1) // 256) + codes() * groups
    return riff(b"RIFF", b"WEBP" + riff(b"VP8L", packed(fields)))


def animation(height, width, frames, has_alpha=False):
    """Each frame is an even top and left, and a still WebP."""

    def triples(*numbers):
        return b"".join(number.to_bytes(3, "little") for number in numbers)

    body = riff(b"VP8X", struct.pack("<I", 2 + 16 * has_alpha) + triples(width - 1, height - 1))
    body += riff(b"ANIM", b"\x40\x80\xc0\xff\0\0")
    for top, left, still in frames:
        columns, rows = Image.open(io.BytesIO(still)).size
        place = triples(left // 2, top // 2, columns - 1, rows - 1, 100) + b"\0"
        body += riff(b"ANMF", place + still[30 if still[12:16] == b"VP8X" else 12 :])
    return riff(b"RIFF", b"WEBP" + body)


def gif(indices, palette=b"", local=b"", screen=None, place=(0, 0), interlace=False, before=b""):
    """Of (H, W) indices below 128. Clear codes keep every code at 8 bits."""

    def flags(colours):
        return 0x80 | (len(colours) // 3).bit_length() - 2 if colours else 0

    height, width = indices.shape
    if interlace:
        indices = np.concatenate([indices[::8], indices[4::8], indices[2::4], indices[1::2]])
    codes = indices.astype("uint8").tobytes()
    runs = [b"\x80" + codes[at : at + 100] for at in range(0, len(codes), 100)]
    blocks = b"".join(bytes([len(run)]) + run for run in [*runs, b"\x81", b""])
    start = struct.pack(
        "<6sHHBBx", b"GIF89a", *(screen or (height, width))[::-1], flags(palette), 1
    )
    frame = struct.pack("<c4HB", b",", *place[::-1], width, height, flags(local) | 64 * interlace)
    return start + palette + before + frame + local + b"\7" + blocks + b";"


def transparent(index):
    return b"!\xf9\4\1\0\0" + bytes([index, 0])


def bmp(values, depth, info=40, masks=(), palette=b"", top_down=False, offset=None, size=None):
    """Of (H, W) values of `depth` bits. `info` is the length of the header."""
    height, width = size or values.shape
    if info == 12:
        header = struct.pack("<I4H", info, width, height, 1, depth)
    else:
        sides = width, -height if top_down else height
        fields = info, *sides, 1, depth, 3 if masks else 0, len(palette) // 4, *masks
        header = struct.pack(f"<IiiHHI12xI4x{len(masks)}I", *fields).ljust(info, b"\0")
    rows = []
    for row in values if top_down else values[::-1]:
        if depth < 8:
            line = np.packbits(row[:, None] >> np.arange(depth)[::-1] & 1).tobytes()
        else:
            line = row.astype("<u4")[:, None].view("uint8")[:, : depth // 8].tobytes()
        rows.append(line + bytes(-len(line) % 4))
    offset = 14 + len(header + palette) if offset is None else offset
    return (struct.pack("<2s8xI", b"BM", offset) + header + palette).ljust(offset) + b"".join(rows)


def _webps(rng, height, width, turned):
    rgba = rng.integers(256, size=(height, width, 4))
    rgba[..., 3] = np.arange(width) * 255 // width  # smooth, so that it is compressed
    rgb, few = rgba[..., :3], rgba[0, :3][rng.integers(3, size=(height, width))]
    lossy, alpha = saved(rgb, "WebP"), saved(rgba, "WebP")
    lossless = saved(rgb, "WebP", lossless=True)
    larger = height + 9, width + 7
    return {
        "lossy": lossy,
        "lossy-alpha": alpha,
        "noisy-alpha": saved(rng.integers(256, size=(height, width, 4)), "WebP"),
        "lossless": lossless,
        "lossless-alpha": saved(rgba, "WebP", lossless=True, exact=True),
        "three-colours": saved(few, "WebP", lossless=True),
        "turned-alpha": saved(rgba, "WebP", exif=turned),
        "turned-lossless": saved(rgb, "WebP", lossless=True, xmp=b'<x tiff:Orientation="8"/>'),
        "animated": saved(
            rgb, "WebP", save_all=True, append_images=[Image.new("L", (width, height))]
        ),
        "placed": animation(*larger, [(4, 2, alpha), (0, 0, lossy)], has_alpha=True),
        "placed-opaque": animation(*larger, [(2, 6, lossless), (0, 0, lossy)]),
    }


def _gifs(rng, height, width):
    indices, palette = rng.integers(128, size=(height, width)), rng.bytes(3 * 128)
    rgb, larger = rng.integers(256, size=(height, width, 3)), (height + 9, width + 7)
    odd = b"\0stray!\xfe\3,;!\2hi\0" + transparent(2) + b"!\xff\x0bNETSCAPE2.0\3\1\0\0\0"
    return {
        "global": saved(rgb, "GIF", interlace=False),
        "animated": saved(
            rgb, "GIF", save_all=True, append_images=[Image.new("L", (width, height))]
        ),
        "local": gif(indices, palette[::-1], palette),
        "interlaced": gif(indices, palette, interlace=True, before=transparent(5)),
        "placed": gif(indices, palette, screen=larger, place=(3, 5), interlace=True),
        "placed-transparent": gif(indices, palette, b"", larger, (9, 0), before=transparent(7)),
        "past-the-screen": gif(indices, palette, screen=(2, 2), place=(1, 4)),
        "short-palette": gif(indices % 6, palette[:12]),
        "no-palette": gif(indices, before=transparent(3)),
        "grey": gif(indices, np.arange(128, dtype="uint8").repeat(3).tobytes()),
        "odd": gif(indices % 4, palette[:12], before=odd),
    }


def _bmps(rng, height, width):
    def noise(depth):
        return rng.integers(2**depth, size=(height, width))

    files = {
        "grey": saved(noise(8), "BMP"),
        "black-and-white": bmp(noise(1), 1, palette=b"\0\0\0\0\xff\xff\xff\0"),
        "short-palette": bmp(noise(4), 8, palette=rng.bytes(4 * 11)),
        "gap": bmp(noise(24), 24, 124, offset=200),
        "no-offset": bmp(noise(4), 4, palette=rng.bytes(64), offset=0),
        "offset-of-the-palette": bmp(noise(4), 4, 64, palette=rng.bytes(64), offset=78),
        "os2-1": bmp(noise(1), 1, 12, palette=rng.bytes(6)),
        "os2-24": bmp(noise(24), 24, 12),
    }
    for depth in [1, 4, 8, 16, 24, 32]:
        palette = rng.bytes(4 << depth) if depth <= 8 else b""
        files[f"{depth}"] = bmp(noise(depth), depth, palette=palette, top_down=depth in (4, 32))
    for name, (depth, info, *masks) in BMP_FIELDS.items():
        files[name] = bmp(noise(depth), depth, info, masks)
    return files


def generated(rng, height, width, turned):
    """A file of every kind, by name. `turned` is EXIF."""
    kinds = {
        "webp": _webps(rng, height, width, turned),
        "gif": _gifs(rng, height, width),
        "bmp": _bmps(rng, height, width),
    }
    return {f"{name}.{kind}": data for kind in kinds for name, data in kinds[kind].items()}
