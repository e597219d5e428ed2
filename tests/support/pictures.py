"""Picture files of every kind, and what Pillow makes of them by restride's rules."""

import io
import struct
import warnings
import zlib

import numpy as np
from PIL import Image, ImageOps

from tests.support import more_pictures

MODES = ["RGB", "RGBA", "L", "unchanged"]
PNG_CHANNELS = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}
PNG_DEPTHS = {0: [1, 2, 4, 8, 16], 2: [8, 16], 3: [1, 2, 4, 8], 4: [8, 16], 6: [8, 16]}
# The first row and column of each pass, and their steps.
ADAM7 = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2)]
ADAM7 += [(1, 0, 2, 1)]


def exif(orientation):
    tags = Image.Exif()
    tags[0x112] = orientation
    return tags.tobytes()


def jpeg(rng, height, width, mode="RGB", **options):
    """Noise, in which a wrong neighbour shows. The options are those of Pillow's save."""
    noise = rng.bytes(height * width * Image.getmodebands(mode))
    out = io.BytesIO()
    Image.frombytes(mode, (width, height), noise).save(out, "JPEG", **options)
    return out.getvalue()


def rare_jpeg(rng, height, width, across, down):
    """A sampling that Pillow cannot write: as many blocks as in one that it can, relabelled."""
    rows, columns = -(-height // (8 * down)), -(-width // (8 * across))
    tall = across * down // 2
    data = jpeg(rng, 8 * tall * rows, 16 * columns, subsampling=tall)
    at = data.index(b"\xff\xc0") + 5
    frame = struct.pack(">HHBBB", height, width, 3, 1, 16 * across + down)
    return data[:at] + frame + data[at + len(frame) :]


def chunk(kind, body=b""):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def png(samples, color_type, depth=8, interlace=False, before=b"", after=b""):
    """Encodes (H, W, C) samples, with other chunks before and after them."""
    height, width, _ = samples.shape
    lines = []
    for top, left, down, across in ADAM7 if interlace else [(0, 0, 1, 1)]:
        for row in samples[top::down, left::across] if left < width else []:
            bits = (row.reshape(-1, 1) >> np.arange(depth)[::-1]) & 1
            lines.append(b"\0" + np.packbits(bits).tobytes())
    header = struct.pack(">IIBBBBB", width, height, depth, color_type, 0, 0, interlace)
    pixels = chunk(b"IDAT", zlib.compress(b"".join(lines)))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + before + pixels + after + chunk(b"IEND")


def generated(rng, height=37, width=53):
    """A file of every kind, by name."""
    files = {}
    for progressive in [False, True]:
        kind = "progressive" if progressive else "baseline"
        for sampling in ["4:4:4", "4:2:2", "4:2:0"]:
            data = jpeg(rng, height, width, subsampling=sampling, progressive=progressive)
            files[f"{kind}-{sampling.replace(':', '')}.jpg"] = data
        for mode in ["L", "CMYK"]:
            files[f"{kind}-{mode}.jpg"] = jpeg(rng, height, width, mode, progressive=progressive)
    for across, down in [(1, 2), (4, 1), (1, 4)]:
        files[f"sampling-{across}x{down}.jpg"] = rare_jpeg(rng, height, width, across, down)
    files["restarts.jpg"] = jpeg(rng, height, width, restart_marker_blocks=3)
    files["xmp.jpg"] = jpeg(rng, height, width, xmp=b'<x tiff:Orientation="6"/>')
    for orientation in range(1, 9):
        files[f"turned-{orientation}.jpg"] = jpeg(rng, height, width, exif=exif(orientation))
        place = {"before" if orientation % 2 else "after": chunk(b"eXIf", exif(orientation)[6:])}
        files[f"turned-{orientation}.png"] = png(
            rng.integers(256, size=(height, width, 3)), 2, **place
        )
    for color_type, depths in PNG_DEPTHS.items():
        for depth in depths:
            samples = rng.integers(2**depth, size=(height, width, PNG_CHANNELS[color_type]))
            before = b""
            if color_type == 3:
                before = chunk(b"PLTE", rng.bytes(3 * 2**depth)) + chunk(b"tRNS", rng.bytes(depth))
            elif color_type < 3:
                before = chunk(b"tRNS", samples[0, 0].astype(">u2").tobytes())
            for interlace in [False, True]:
                name = f"type{color_type}-{depth}bit{'-interlaced' * interlace}.png"
                files[name] = png(samples, color_type, depth, interlace, before)
    return files | more_pictures.generated(rng, height, width, exif(6))


def tiff(*entries, order=">"):
    """EXIF whose every entry is an orientation: a type, a count, a struct format and values."""
    directory, values = b"", b""
    for kind, count, code, *numbers in entries:
        packed = struct.pack(order + code, *numbers)
        if len(packed) > 4:
            place = struct.pack(order + "I", 14 + 12 * len(entries) + len(values))
            packed, values = place, values + packed
        directory += struct.pack(order + "HHI4s", 0x112, kind, count, packed)
    start = {">": b"MM", "<": b"II"}[order] + struct.pack(order + "HIH", 42, 8, len(entries))
    return start + directory + bytes(4) + values


def texts(keyword, text):
    """The four ways in which a PNG can hold a text."""
    return {
        "tEXt": chunk(b"tEXt", keyword + b"\0" + text),
        "zTXt": chunk(b"zTXt", keyword + b"\0\0" + zlib.compress(text)),
        "iTXt": chunk(b"iTXt", keyword + b"\0\0\0en\0word\0" + text),
        "deflated-iTXt": chunk(b"iTXt", keyword + b"\0\1\0en\0word\0" + zlib.compress(text)),
    }


def raw_profiles(tags):
    """EXIF as ImageMagick writes it into a PNG."""
    text = f"\nexif\n{len(tags):8}\n{tags.hex(chr(10), -36)}\n"
    return texts(b"Raw profile type exif", text.encode())


def oddly_turned(rng, height=9, width=14):
    """Files by name, whose orientation is not one SHORT in the usual place."""
    plain, samples = jpeg(rng, height, width), rng.integers(256, size=(height, width, 3))

    def with_exif(*segments):
        bodies = [b"Exif\0\0" + segment for segment in segments]
        markers = [b"\xff\xe1" + struct.pack(">H", 2 + len(body)) + body for body in bodies]
        return plain[:2] + b"".join(markers) + plain[2:]

    files = {}
    for name, entries in {
        "sbyte": [(6, 1, "b", 6)],
        "sshort": [(8, 1, "h", 6)],
        "slong": [(9, 1, "i", 8)],
        "rational": [(5, 1, "II", 12, 2)],
        "srational": [(10, 1, "ii", 5, 1)],
        "float": [(11, 1, "f", 7)],
        "double": [(12, 1, "d", 6)],
        "three-shorts": [(3, 3, "HHH", 6, 1, 1)],
        "twice": [(3, 1, "H", 6), (3, 1, "H", 1)],
    }.items():
        files[f"{name}.jpg"] = with_exif(tiff(*entries))
        files[f"{name}.png"] = png(samples, 2, before=chunk(b"eXIf", tiff(*entries, order="<")))
    files["two-segments.jpg"] = with_exif(exif(6)[6:16], exif(6)[16:])

    xmp = b'<x tiff:Orientation="8"/>'
    for what, kinds in [("raw", raw_profiles(exif(6))), ("xmp", texts(b"XML:com.adobe.xmp", xmp))]:
        for kind, text in kinds.items():
            for place in ["before", "after"]:
                files[f"{what}-{kind}-{place}.png"] = png(samples, 2, **{place: text})
    raw, long_xmp = raw_profiles(exif(6))["zTXt"], texts(b"XML:com.adobe.xmp", b" " * 99_000 + xmp)
    for name, after in {
        "exif-as-text": chunk(b"tEXt", b"exif\0" + exif(6)),
        "raw-over-xmp": raw + texts(b"XML:com.adobe.xmp", xmp)["iTXt"],
        "exif-over-raw": chunk(b"eXIf", tiff((8, 1, "h", 5))) + raw,
        "long-xmp": long_xmp["iTXt"],
        "long-raw": raw_profiles(exif(6) + bytes(60_000))["tEXt"],
        "far-from-the-end": chunk(b"eXIf", exif(6)[6:]) + chunk(b"prVt", bytes(70_000)),
    }.items():
        files[f"{name}.png"] = png(samples, 2, after=after)
    return files


def oddly_transparent(rng, height=9, width=14):
    """Files by name, whose tRNS chunk breaks the rules."""
    bits, grey = rng.integers(2, size=(height, width, 1)), rng.integers(4, size=(height, width, 1))
    palette = chunk(b"PLTE", rng.bytes(12))

    def trns(*values):
        return chunk(b"tRNS", bytes(values))

    return {
        "key-255.png": png(bits, 0, 1, before=trns(0, 255)),
        "key-past-8-bits.png": png(grey, 0, before=trns(1, 2)),
        "long-grey-key.png": png(grey, 0, before=trns(0, 2, 0, 2, 0, 2)),
        "long-colour-key.png": png(grey.repeat(3, 2), 2, before=trns(0, 2, 0, 2, 0, 2, 0, 2)),
        "long-alphas.png": png(grey, 3, before=palette + trns(0, 50, 100, 150, 200)),
        "early-alphas.png": png(grey, 3, before=trns(0, 50, 100) + palette),
        "late-alphas.png": png(grey, 3, before=palette, after=trns(0, 50, 100)),
        "alphas-twice.png": png(grey, 3, before=palette + trns(0, 50) + trns(70, 80, 90)),
    }


def is_16_bit_grey(data):
    """Such a file is read only in mode "unchanged"."""
    return data.startswith(b"\x89PNG") and data[24] == 16 and data[25] in (0, 4)


def mask(indices):
    """A palette PNG of (H, W) indices."""
    return png(indices[..., None], 3, before=chunk(b"PLTE", bytes(range(256)) * 3))


def nearest(x, size, axes=(0, 1)):
    for axis, new in zip(axes, size, strict=True):
        x = x.take((2 * np.arange(new) + 1) * x.shape[axis] // (2 * new), axis)
    return x


def _read(data, orient, rawmode=None):
    image = Image.open(io.BytesIO(data))
    if rawmode:
        image.tile = [image.tile[0]._replace(args=rawmode)]
    with warnings.catch_warnings(action="ignore"):  # that an orientation has several values
        return ImageOps.exif_transpose(image) if orient else image


def _png_samples(data, orient):
    depth, color_type = data[24:26]
    samples = np.atleast_3d(_read(data, orient))
    if depth < 8 and color_type == 0:  # Pillow scales these
        return samples.astype("uint8") // (1 if depth == 1 else 255 // (2**depth - 1))
    if depth < 16 or color_type == 0:
        return samples
    # Pillow keeps the high bytes of colours, so it is asked again for the others.
    if color_type == 4:
        return np.array(_read(data, orient, "RGBA")).view(">u2").astype("uint16")
    low = np.asarray(_read(data, orient, {2: "RGB;16L", 6: "RGBA;16L"}[color_type]))
    return samples.astype("uint16") << 8 | low


def expected(data, mode="RGB", orient=True):
    """The (H, W, C) array that restride must give for a file's bytes."""
    image = _read(data, orient)
    is_png = data.startswith(b"\x89PNG")
    if mode == "unchanged" and image.mode == "1" and not is_png:
        return np.atleast_3d(image.convert("L")) // 255
    if mode == "unchanged":
        return _png_samples(data, orient) if is_png else np.atleast_3d(image)
    if is_png and data[24] == 16 and data[25] == 2:
        # Pillow compares a transparent colour by one byte.
        samples = _png_samples(data, orient)
        opaque = (samples != image.info.get("transparency", -1)).any(axis=2)
        image = Image.fromarray(np.dstack([samples >> 8, opaque * 255]).astype("uint8"))
    with warnings.catch_warnings(action="ignore"):  # that a palette's alpha is dropped
        return np.atleast_3d(image.convert(mode))
