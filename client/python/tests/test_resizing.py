"""Resize and centre crop: the client's checks and shapes must be the server's."""

import random

import grpc
import numpy as np
import pytest
from PIL import Image
from translation import apply

import restride
from restride.v1.operations_pb2 import Operation
from tests.support import pictures, stock
from tests.support.stock import assert_same

PICTURE = np.random.default_rng(0).integers(0, 256, (37, 53, 3), np.uint8)


def random_operation(rng):
    count = rng.choice([1, 2, 2, 3])
    fields = {"size": rng.choices([-1, 0, *range(1, 20)], k=count)}
    if rng.random() < 0.5:
        fields["axes"] = rng.sample(range(-3, 4), rng.choice([count, count, 2]))
    if rng.random() < 0.3:
        return "center_crop", fields
    if rng.random() < 0.3:
        fields["shorter"] = rng.randint(0, 12)
        fields["size"] = rng.choice([[], [], [], fields["size"]])
    return "resize", {**fields, "method": rng.randint(0, 4), "antialias": rng.random() < 0.5}


def test_the_client_accepts_and_gives_what_the_server_does(client, server):
    rng, stub, accepted = random.Random(0), stock.connect(server.address), 0
    for _ in range(1000):
        shape = rng.choices([0, *range(1, 16)], k=rng.choice([0, 1, 2, 2, 3, 3, 3, 4]))
        dtype = rng.choice(["uint8", "uint16", "int16", "float32", "float64", "float16", "int32"])
        x = np.asarray(np.random.default_rng(0).integers(0, 256, shape), dtype)
        kind, fields = random_operation(rng)
        message = getattr(Operation(**{kind: fields}), kind)
        try:
            expected = stock.to_array(stock.transform(stub, x, {kind: fields}))
        except grpc.RpcError:
            with pytest.raises(restride.InvalidArgumentError, match=kind):
                apply(client.tensor(x), kind, message)
        else:
            assert_same(apply(client.tensor(x), kind, message).numpy(), expected)
            accepted += 1
    assert 200 < accepted < 800


def test_the_defaults_are_pillow_s(client):
    image, tensor = Image.fromarray(PICTURE), client.tensor(PICTURE)
    assert_same(tensor.resize((20, 9)).numpy(), np.asarray(image.resize((9, 20), Image.BILINEAR)))
    expected = np.asarray(image.resize((35, 25), Image.BICUBIC))[2:22, 8:28]
    assert_same(tensor.resize(shorter=25, method="cubic").center_crop((20, 20)).numpy(), expected)
    expected = np.asarray(image.resize((9, 20), Image.LANCZOS))
    assert_same(tensor.resize((20, 9), method="lanczos").numpy(), expected)


@pytest.mark.parametrize("operation", ["resize", "center_crop"])
def test_a_batch_needs_its_axes(client, operation):
    parts = [client.tensor(PICTURE[::step]) for step in (1, -1)]
    method = getattr(restride.stack(parts), operation)
    with pytest.raises(restride.InvalidArgumentError, match=r"axes=\(1, 2\)"):
        method((8, 8))
    with pytest.raises(restride.InvalidArgumentError, match="both height and width"):
        getattr(parts[0], operation)(8)
    # An index leaves out the other parts of a join, unless the operation has mixed them.
    for axes in [(1, 2), (0, 1), (-4, 1)]:
        result = method((8, 8), axes)
        assert_same(result[1].numpy(), result.numpy()[1])


@pytest.mark.parametrize("operation", ["resize", "center_crop"])
def test_channels_that_come_first_need_axes(client, operation):
    method = getattr(client.tensor(PICTURE.transpose(2, 0, 1)), operation)
    with pytest.raises(restride.InvalidArgumentError, match=r"axes=\(1, 2\)"):
        method((16, 16))
    expected = getattr(client.tensor(PICTURE), operation)((16, 16)).numpy().transpose(2, 0, 1)
    assert_same(method((16, 16), (1, 2)).numpy(), expected)


@pytest.mark.parametrize("way", ["open", "decode"])
def test_a_palette_mask_keeps_its_classes(client, data_root, way):
    classes = (PICTURE[..., :1] // 64) * 80
    data = pictures.mask(classes[..., 0])
    (data_root / "mask.png").write_bytes(data)
    mask = getattr(client, way)("mask.png" if way == "open" else data, mode="unchanged")
    expected = pictures.nearest(classes, (20, 9))
    assert_same(mask.resize((20, 9)).numpy(), expected)
    assert_same(mask.astype("int64").resize((20, 9)).numpy(), expected.astype("int64"))
    with pytest.raises(restride.InvalidArgumentError, match=r"palette.*nearest"):
        mask.resize((20, 9), method="linear").numpy()
    ones = client.tensor(np.ones_like(classes))
    assert_same((ones * mask).resize((20, 9)).numpy(), expected)
    # An index must not leave out the part that decides the method.
    both = restride.stack([classes, mask]).resize((20, 9), (1, 2))
    assert_same(both[0].numpy(), expected)


def test_other_samples_are_still_blended(client):
    photo = client.decode(pictures.png(PICTURE, 2), "unchanged")
    expected = client.tensor(PICTURE).resize((20, 9), method="linear").numpy()
    assert_same(photo.resize((20, 9)).numpy(), expected)


def test_numpy_s_resize_is_still_its_own(client):
    assert_same(np.resize(client.tensor(PICTURE), (5, 5)), np.resize(PICTURE, (5, 5)))
