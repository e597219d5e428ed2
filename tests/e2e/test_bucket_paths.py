"""Which keys a path reaches, as the bucket's own log shows."""

import contextlib
import json
import shutil
import urllib.parse

import grpc
import numpy as np
import pytest
import safetensors.numpy
import zarr

from restride.v1 import service_pb2 as pb
from tests.support import stock
from tests.support.bucket_site import PREFIX, npy
from tests.support.bucket_site import folder_bucket as folder_bucket
from tests.support.bucket_site import site as site
from tests.support.buckets import KEYS

X, SECRET = np.arange(6), np.arange(6) + 100
BYTES = {"dtype": "DTYPE_UINT8", "raw": {"shape": [-1]}}
ODD_NAMES = ["a b", "a+b", "a%20b", "a%2Fb", "100%", "a?b=c", "a#b", "a&amp;<b>", "'\"", "a\\b"]
ODD_NAMES += [
    "é",
    "e\u0301",
    "雪🙂",
    "a\tb",
    "a\r\nb",
    " a ",
    "a:b@c;d,e",
    "~*$!()[]{}",
    "...",
    "a..",
]


def outside():
    return stock.refused("PERMISSION_DENIED", reason="OUTSIDE_DATA_ROOT")


def assert_confined(site, prefix):
    """Also if a proxy on the way were to resolve dots or join slashes."""
    for request in site.requests():
        assert request.bucket == site.bucket.name and request.key.startswith(f"{prefix}/"), request
        path = urllib.parse.unquote(request.target.partition("?")[0])
        assert not {".", "..", ""} & set(path.strip("/").split("/")), request
        assert request.operation == "list" or not request.query, request


def ways_out(neighbour):
    """Spellings of a way from a folder to `neighbour` beside it."""
    ups = ["../", "./../", "sub/../../", "sub//..//../", "..//", "absent/../../", "../../../"]
    ups += [
        "%2e%2e/",
        "%2E%2E%2F",
        "..%2f",
        "%252e%252e/",
        "..\\",
        ".\t./",
        "..;/",
        "\uff0e\uff0e/",
    ]
    ups += ["/", "//", "?/../../", "#/../../", "?prefix=", "&prefix=", " HTTP/1.1\r\nX: /../../"]
    return [up + neighbour for up in ups] + ["..", "sub/../..", "b", "-b", "\0/../" + neighbour]


def try_everything(site, paths, token=None):
    for path in paths:
        for ask, suffix, fields in [
            (site.read, "/x.npy", {}),
            (site.read, "/x.npy", BYTES),
            (site.read, "/x.zarr", {}),
            (site.names, "", {}),
            (site.names, "/", {"all_levels": True}),
            (site.names, "", {"tensors": True}),
        ]:
            with pytest.raises(grpc.RpcError) as caught:
                ask(path + suffix, token=token, **fields)
            assert stock.reason_of(caught.value), (path, caught.value)


def write_secrets(folder):
    folder.mkdir(parents=True)
    np.save(folder / "x.npy", SECRET)
    safetensors.numpy.save_file({"x": SECRET}, folder / "x.safetensors")
    zarr.create_array(folder / "x.zarr", data=SECRET)


def test_no_spelling_leaves_the_prefix(site):
    write_secrets(site.root.with_name(f"{PREFIX}b"))
    site.write("sub/own.npy", npy(X))
    site.start()
    absolute = [f"/{site.prefix}b", site.bucket.url(f"{site.prefix}b")]
    try_everything(site, ways_out(f"{PREFIX}b") + absolute)
    for path in [f"../{PREFIX}b/x.npy", f"../{PREFIX}/sub/own.npy", "/sub/own.npy"]:
        with outside():
            site.read(path)
    assert site.names("", all_levels=True) == ["sub", "sub/own.npy"]
    assert_confined(site, site.prefix)


@pytest.fixture
def teams(site, tmp_path):
    write_secrets(site.root / "teams/ab")
    site.write("teams/a/sub/own.npy", npy(X))
    site.write("teams/a.npy", npy(SECRET))
    (tmp_path / "tokens").write_text("a a teams/a\nab ab ./teams/ab/\nnew new teams/new\nall all .")
    site.start("--token-file", tmp_path / "tokens")
    # So that the server has cached whatever it can.
    for token, path in [("ab", "x.npy"), ("ab", "x.zarr"), ("all", "teams/ab/x.npy")]:
        stock.assert_same(site.read(path, token=token), SECRET)
    site.requests(clear=True)
    return site


def test_no_spelling_leaves_a_teams_folder(teams):
    try_everything(teams, [*ways_out("ab"), "teams/ab"], "a")
    for path in ["x.npy", "x.zarr", ".npy"]:
        with stock.refused("NOT_FOUND"):
            teams.read(path, token="a")
    stock.assert_same(teams.read("sub/own.npy", token="a"), X)
    assert teams.names("", "a", all_levels=True) == ["sub", "sub/own.npy"]
    assert_confined(teams, f"{teams.prefix}/teams/a")


def test_nor_does_a_name_within_a_file_or_a_page_token(teams):
    for shard in ["../ab/x.safetensors", "sub/../../ab/x.safetensors", "/teams/ab/x.safetensors"]:
        index = json.dumps({"weight_map": {"x": shard}}).encode()
        teams.write("teams/a/model.safetensors.index.json", index)
        with pytest.raises(grpc.RpcError):
            teams.read("model.safetensors.index.json", tensor="x", token="a")
    zarr.create_group(teams.root / "teams/a/group.zarr")
    for name in ["../../ab/x.zarr", "/../../ab/x.zarr", "%2e%2e/%2e%2e/ab/x.zarr"]:
        with stock.refused("NOT_FOUND"):
            teams.read("group.zarr", tensor=name, token="a")
    for page_token in ["../ab", "../ab/x", "/", "\U0010ffff", "&prefix="]:
        for all_levels in (False, True):
            with contextlib.suppress(grpc.RpcError):
                names = teams.names("", "a", page_token=page_token, all_levels=all_levels)
                assert not {"ab", "x.npy", "x.zarr"} & {*"/".join(names).split("/")}
    assert_confined(teams, f"{teams.prefix}/teams/a")


def test_what_one_team_reads_does_not_change_what_a_path_means_to_another(teams):
    """Copying a Zarr 3 array over one of Zarr 2 leaves the old one there."""
    for folder in ["a", "ab"]:
        zarr.create_array(teams.root / f"teams/{folder}/y", data=X + 1, zarr_format=2)
    zarr.create_array(teams.root / "new", data=X)
    shutil.copytree(teams.root / "new", teams.root / "teams/a/y", dirs_exist_ok=True)
    stock.assert_same(teams.read("y", token="ab"), X + 1)
    stock.assert_same(teams.read("y", token="a"), X)


def test_errors_name_neither_the_bucket_nor_the_prefix(teams):
    for kind in ["missing", "denied", "no_bucket", "moved"]:
        teams.bucket.heal()
        teams.bucket.fail(kind, key="own")
        with pytest.raises(grpc.RpcError) as caught:
            teams.read("sub/own.npy", token="a")
        for word in [teams.prefix, "teams/a", "s3://", str(teams.bucket.port)]:
            assert word not in caught.value.details()


def test_a_team_may_get_its_first_object_later(teams):
    with stock.refused("NOT_FOUND"):
        teams.read("x.npy", token="new")
    teams.write("teams/new/x.npy", npy(X))
    stock.assert_same(teams.read("x.npy", token="new"), X)
    assert teams.names("", "new") == ["x.npy"]


def test_a_redirect_is_not_followed(site):
    write_secrets(site.root.with_name("other"))
    site.start()
    elsewhere = (
        f"{site.bucket.endpoint}/{site.bucket.name}/{site.prefix[: -len(PREFIX)]}other/x.npy"
    )
    for status in (301, 302, 307):
        site.bucket.heal()
        site.bucket.fail("answer", key="data/x", status=status, headers={"Location": elsewhere})
        with pytest.raises(grpc.RpcError):
            site.read("x.npy")
    assert_confined(site, site.prefix)


def test_odd_keys_are_signed_read_and_listed(site):
    for i, name in enumerate(ODD_NAMES):
        site.write(f"{name}/{name}", npy(X + i))
    site.bucket.configure(keys=KEYS, page_size=3)
    site.start()
    in_order = sorted(ODD_NAMES, key=str.encode)
    for page_size in (0, 1):
        assert site.names("", page_size=page_size) == in_order
        walk = [path for name in in_order for path in (name, f"{name}/{name}")]
        assert site.names("", all_levels=True, page_size=page_size) == walk
    for i, name in enumerate(ODD_NAMES):
        stock.assert_same(site.read(f"{name}/{name}"), X + i)
        assert site.names(name) == [name]


@pytest.mark.parametrize("page_size", [1, 3, 1000])
def test_a_listing_is_in_the_order_of_a_folders_and_not_of_keys(site, page_size):
    """A slash sorts after a dot and a hyphen, so the bucket has `a/` after `a.4`."""
    for name in ["a/b/c/1", "a/b.2", "a/b-/5", "a/b0/3", "a.4", "a-/6", "a 7", "z/.5", "z/é"]:
        site.write(name, name.encode())
    site.bucket.configure(page_size=2)
    site.start()
    for all_levels, paths in [(False, site.root.iterdir()), (True, site.root.rglob("*"))]:
        entries = site.entries("", all_levels=all_levels, page_size=page_size)
        assert [(entry.name, entry.kind, entry.byte_count) for entry in entries] == [
            (str(path.relative_to(site.root)), pb.ENTRY_KIND_DIRECTORY, 0)
            if path.is_dir()
            else (str(path.relative_to(site.root)), pb.ENTRY_KIND_FILE, path.stat().st_size)
            for path in sorted(paths)
        ]


def test_keys_that_no_folder_could_have(site):
    """Consoles mark a folder with an empty object. What no path can reach is not listed."""
    site.write("d/x.npy", npy(X))
    unreachable = ["d//y.npy", "d/./y.npy", "d/../y.npy"]
    objects = {"": b"", "d/": b"", "empty/": b"", **dict.fromkeys(unreachable, npy(SECRET))}
    site.start()
    site.bucket.configure(objects={f"{site.prefix}/{key}": data for key, data in objects.items()})
    assert site.names("") == ["d", "empty"]
    assert site.names("d") == ["x.npy"]
    assert site.names("empty") == []
    assert site.names("", all_levels=True) == ["d", "d/x.npy", "empty"]
    for path in ["d//x.npy", "./d/./x.npy", "d/../d/x.npy"]:
        stock.assert_same(site.read(path), X)
    for path in unreachable:
        with stock.refused("NOT_FOUND"):
            site.read(path)


def test_a_hidden_object_gives_no_raw_data_and_opens_by_its_header(site):
    for path in [".env", ".git/config", "sub/.netrc", "sub/x.y.bin"]:
        site.write(path, b"s3cret")
    site.write(".cache/x.npy", npy(X))
    site.start()
    for path in [".env", "./.env", "sub/../.env", ".git//config", "sub/.netrc"]:
        with stock.refused("PERMISSION_DENIED", "hidden", reason="OUTSIDE_DATA_ROOT"):
            site.read(path, **BYTES)
    with stock.refused("NOT_FOUND"):
        site.read("%2eenv", **BYTES)
    for path in ["./sub/x.y.bin", ".git/../sub/x.y.bin"]:
        assert site.read(path, **BYTES).tobytes() == b"s3cret"
    stock.assert_same(site.read(".cache/x.npy"), X)


def test_a_prefix_may_itself_be_hidden_or_odd(site):
    site.write(".a b+%20é/x.bin", b"123")
    site.bucket.configure(keys=KEYS)
    site.prefix += "/.a b+%20é"
    site.start()
    assert site.names("") == ["x.bin"]
    assert site.read("x.bin", **BYTES).tobytes() == b"123"
