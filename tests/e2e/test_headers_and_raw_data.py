"""No format's header is taken for numbers, and a file of another kind is told what it is."""

import bz2
import gzip
import lzma
import struct
import wave

import h5py
import nibabel
import numcodecs
import numpy as np
import pytest
from PIL import Image

from tests.e2e.test_hdf5_writers import writing
from tests.support import stock
from tests.support.processes import cli

# Noise does not compress, so every file is long enough to be misread.
NOISE = np.random.default_rng(0).integers(256, size=(6, 10, 4), dtype="u1")
VOLUME = np.random.default_rng(1).integers(-(2**15), 2**15, size=(3, 4, 5), dtype="i2")


@pytest.fixture
def read(stub, shared_folder):
    def read(path, dtype=None, shape=None, **fields):
        if dtype:
            fields |= {"dtype": stock.NUMBERS[np.dtype(dtype)], "raw": {"shape": shape}}
        file = {"path": f"{shared_folder.name}/{path}", **fields}
        return stock.to_array(stock.transform(stub, file))

    return read


def save_hdf5(path, x, userblock_size=0, **options):
    with h5py.File(path, "w", userblock_size=userblock_size) as file:
        file.create_dataset("x", data=x, **options)


def save_nifti(path, x):
    nibabel.save(nibabel.Nifti1Image(x, np.eye(4)), path)


def save_picture(path, x, **options):
    Image.fromarray(x).save(path, **options)


FILES = {
    "x.nii": (VOLUME, save_nifti),
    "x.nii.gz": (VOLUME, save_nifti),
    "bytes.nii": (NOISE, save_nifti),
    "x.h5": (VOLUME, save_hdf5),
    "chunks.h5": (VOLUME, lambda path, x: save_hdf5(path, x, chunks=(2, 2, 2), compression=4)),
    "user_block.h5": (VOLUME, lambda path, x: save_hdf5(path, x, userblock_size=1024)),
    "rgb.png": (NOISE[..., :3], save_picture),
    "rgba.png": (NOISE, save_picture),
    "grey.png": (NOISE[..., 0], save_picture),
    "wide.png": (VOLUME[0].view("u2"), save_picture),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_opened_with_its_own_dtype_and_shape_gives_its_tensor(read, server, name):
    x, save = FILES[name]
    save(name, x)
    stock.assert_same(read(name, x.dtype, x.shape), x)
    stock.assert_same(read(name, x.dtype, [-1, *x.shape[1:]]), x)
    flags = ["--dtype", x.dtype.name, "--shape", list(x.shape), "-o", "out.npy"]
    for route in [[], ["--server", server.address]]:
        cli("transform", name, *flags, *route)
        stock.assert_same(np.load("out.npy"), x)


@pytest.mark.parametrize("name", FILES)
def test_any_other_request_gets_the_bytes_or_an_error(read, shared_folder, name):
    x, save = FILES[name]
    save(name, x)
    content = (shared_folder / name).read_bytes()
    assert read(name, "u1", [len(content)]).tobytes() == content
    with stock.refused("INVALID_ARGUMENT", "header would be read as data"):
        read(name, "f4", [2])
    if x.dtype == np.uint8:
        with stock.refused("INVALID_ARGUMENT", f"give {len(content)} for the bytes"):
            read(name, "u1", [-1])


@pytest.mark.parametrize("name", ["x.h5", "chunks.h5", "rgb.png", "rgba.png", "wide.png"])
def test_another_shape_may_hold_the_same_elements(read, name):
    x, save = FILES[name]
    save(name, x)
    stock.assert_same(read(name, x.dtype, [x.size // 2, 2]), x.reshape(-1, 2))


def test_but_not_where_they_are_stored_in_another_order(read):
    save_nifti("x.nii", NOISE)
    np.save("x.npy", np.asfortranarray(NOISE))
    for name in ["x.nii", "x.npy"]:
        with stock.refused("INVALID_ARGUMENT", "Fortran order"):
            read(name, "u1", NOISE.shape[::-1])
    exif = Image.Exif()
    exif[0x112] = 6
    save_picture("turned.png", NOISE[..., 0], exif=exif)
    stock.assert_same(read("turned.png", "u1", [10, 6]), np.rot90(NOISE[..., 0], -1))
    with stock.refused("INVALID_ARGUMENT", "uint8[10, 6, 1] stored turned"):
        read("turned.png", "u1", [6, 10])


def test_a_jpeg_and_a_named_dataset_follow_the_rule(read):
    save_picture("x.jpg", NOISE[..., :3])
    stock.assert_same(read("x.jpg", "u1", [6, 10, 3]), np.asarray(Image.open("x.jpg")))
    with h5py.File("two.h5", "w") as file:
        file["a"], file["b"] = VOLUME, ~VOLUME
    stock.assert_same(read("two.h5", "i2", VOLUME.shape, tensor="b"), ~VOLUME)
    with stock.refused("INVALID_ARGUMENT", "2 tensors"):
        read("two.h5", "i2", VOLUME.shape)


def test_so_do_files_that_cannot_be_read(read, shared_folder):
    (shared_folder / "x.gz").write_bytes(gzip.compress(VOLUME.tobytes()))
    (shared_folder / "x.mat").write_bytes(b"MATLAB 5.0 MAT-file".ljust(128) + VOLUME.tobytes())
    (shared_folder / "x.nc").write_bytes(b"CDF\1".ljust(32, b"\0") + VOLUME.tobytes())
    save_picture("x.tiff", VOLUME[0].view("u2"))
    for name, words in [
        ("x.gz", "gunzip"),
        ("x.mat", "MATLAB"),
        ("x.nc", "NetCDF-3"),
        ("x.tiff", "TIFF"),
    ]:
        for shape in [VOLUME.shape, [-1]]:
            with stock.refused("FAILED_PRECONDITION", words, "not raw data"):
                read(name, "i2", shape)
        assert read(name, "u1", [-1]).tobytes() == (shared_folder / name).read_bytes()


@pytest.mark.parametrize(
    ("compress", "program"),
    [(bz2.compress, "bzip2"), (lzma.compress, "xz"), (numcodecs.Zstd().encode, "zstd")],
)
def test_compressed_numbers_are_not_raw(read, shared_folder, compress, program):
    content = compress(VOLUME.tobytes())
    (shared_folder / "x").write_bytes(content)
    with stock.refused("FAILED_PRECONDITION", f"{program} -d", "not raw data"):
        read("x", "i2", VOLUME.shape)
    assert read("x", "u1", [-1]).tobytes() == content


def test_sound_is_read_from_its_offset(read, shared_folder):
    with wave.open("x.wav", "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(VOLUME.tobytes())
    with stock.refused("FAILED_PRECONDITION", "WAV", "offset", "44"):
        read("x.wav", "i2", [-1])
    cli("transform", "x.wav", "--dtype", "int16", "--shape=-1", "--offset", 44, "-o", "x.npy")
    stock.assert_same(np.load("x.npy"), VOLUME.ravel())


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("scaled.nii", "INVALID_ARGUMENT"),
        ("two.h5", "INVALID_ARGUMENT"),
        ("x.gz", "FAILED_PRECONDITION"),
    ],
)
def test_bytes_in_the_shape_of_data_that_cannot_be_given(read, shared_folder, name, code):
    image = nibabel.Nifti1Image(NOISE, np.eye(4))
    image.header.set_slope_inter(2, 1)
    nibabel.save(image, "scaled.nii")
    with h5py.File("two.h5", "w") as file:
        file["a"], file["b"] = NOISE, ~NOISE
    (shared_folder / "x.gz").write_bytes(gzip.compress(NOISE.tobytes()))
    with stock.refused(code, "it is a"):
        read(name, "u1", NOISE.shape)
    assert read(name, "u1", [-1]).tobytes() == (shared_folder / name).read_bytes()


def test_or_of_data_that_is_being_written(read, shared_folder):
    with writing(shared_folder / "x.h5"), stock.refused("FAILED_PRECONDITION", "is being written"):
        read("x.h5", "u1", [2, 3])


@pytest.mark.parametrize("first", [0xFD2FB528 - 2**32, 0x39685A42, 0x46464952, 0x587A37FD])
def test_nor_do_four_bytes_make_a_compressed_file_or_sound(read, first):
    x = np.array([first, *range(8, 1000)], np.int32)
    x.tofile("ids.bin")
    stock.assert_same(read("ids.bin", "i4", [-1]), x)


@pytest.mark.parametrize("first", [0x088B1F, 0xFFD8FF, 0x227B, 348, ord("<")])
def test_numbers_that_start_like_a_short_signature_are_still_numbers(read, first):
    x = np.array([first, *range(1000)], np.int32)
    x.tofile("ids.bin")
    stock.assert_same(read("ids.bin", "i4", [-1]), x)


APPLE_DOUBLE = struct.pack(">II16sH", 0x51607, 0x20000, b"Mac OS X".ljust(16), 2).ljust(4096, b"\0")


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("._cat.jpg", APPLE_DOUBLE, "macOS"),
        ("._x.npy", APPLE_DOUBLE, "macOS"),
        (".DS_Store", b"\0\0\0\1Bud1" + bytes(99), "macOS"),
        ("cat.jpg", b"<!DOCTYPE html>\n<html><body>Sign in</body></html>", "web page"),
        ("cat.jpg", b"\xef\xbb\xbf\r\n <HTML><HEAD><TITLE>404</TITLE>", "web page"),
        ("x.npy", b'<?xml version="1.0"?><Error><Code>AccessDenied</Code></Error>', "web page"),
        ("cat.jpg", b'{"error": "not found"}', "JSON text"),
        ("cat.JPG", b"404: Not Found", "not a JPEG, PNG"),
        ("cat.png", b"", "empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_stray_file_is_told_what_it_is(run_each_way, shared_folder, name, content, words):
    (shared_folder / name).write_bytes(content)
    message = run_each_way(f"show @{name}", status=1).stderr
    assert words in message
    assert "dtype" not in message


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(
    ("kind", "words"), [(nibabel.AnalyzeImage, "Analyze pair"), (nibabel.Nifti1Pair, "NIfTI pair")]
)
def test_so_are_both_files_of_a_pair(read, kind, words, order):
    header = kind.header_class(endianness=order)
    header.set_data_dtype("i2")
    kind(VOLUME, np.eye(4), header).to_filename("x.img")
    for name in ["x.hdr", "x.img"]:
        message = cli("show", name, status=1).stderr
        assert words in message
        assert "dtype" not in message
    voxels = read("x.img", "i2", VOLUME.shape[::-1])
    stock.assert_same(voxels.byteswap() if order == ">" else voxels, VOLUME.T)


def test_an_img_file_by_itself_may_be_raw_data(read):
    VOLUME.tofile("x.img")
    with stock.refused("FAILED_PRECONDITION", "give its dtype and shape"):
        read("x.img")
