"""What a pipeline asks for, by restride and by the local ways."""

import cv2
import numpy as np
import safetensors
import safetensors.numpy
import torch
import torchvision
from PIL import Image
from torchvision.transforms.v2 import functional as transforms

import restride
from tests.bench.cases import MEAN, STDDEV
from tests.bench.job import Job, write_noise
from tests.support.processes import REPOSITORY


def use_threads(count):
    torch.set_num_threads(count)
    cv2.setNumThreads(count)


def tokens(root, client):
    count, window, paths = 1 << 24, 1025, [f"tokens{i}.bin" for i in range(4)]
    for seed, path in enumerate(paths):
        np.random.default_rng(seed).integers(0, 50_257, count, np.uint16).tofile(root / path)
    mapped = [np.asarray(np.memmap(root / path, np.uint16, "r")) for path in paths]
    joined = restride.concatenate(client.open_files(paths, dtype="uint16", shape=-1))

    def draw(rng):
        return [rng.integers(0, len(paths), 64) * count + rng.integers(0, count - window + 1, 64)]

    def by_numpy(starts):
        places = (divmod(start, count) for start in starts.tolist())
        return np.stack([mapped[file][at : at + window] for file, at in places])

    remote = {"restride_python": lambda starts: joined.windows(starts, window).numpy()}
    return Job(draw, remote, {"numpy": by_numpy})


def rows(root, client):
    mapped = write_noise(root / "table.npy", np.float32, (300_000, 384))
    table = client.open("table.npy")
    return Job(
        lambda rng: [rng.integers(0, len(mapped), 10_000)],
        {"restride_python": lambda ids: table[ids].numpy()},
        {"numpy": lambda ids: mapped[ids]},
    )


def planes(batch):
    """NHWC bytes as normalised NCHW float16, by restride."""
    batch = batch.transpose(0, 3, 1, 2).astype("float32")
    return batch.normalize(MEAN, STDDEV, 1).astype("float16").numpy()


def planes_by_numpy(batch):
    batch = batch.transpose(0, 3, 1, 2).astype(np.float32, order="C")
    batch -= MEAN[:, None, None]
    batch /= STDDEV[:, None, None]
    return batch.astype(np.float16)


def planes_by_torch(batch):
    batch = batch.permute(0, 3, 1, 2).contiguous().float()
    mean, stddev = (torch.from_numpy(values)[:, None, None] for values in (MEAN, STDDEV))
    return batch.sub_(mean).div_(stddev).half()


def crops(root, client):
    count, side, crop = 256, 128, 112
    mapped = write_noise(root / "images.npy", np.uint8, (20_000, side, side, 3))
    tensor = torch.from_numpy(np.load(root / "images.npy", mmap_mode="c"))
    images = client.open("images.npy")

    def draw(rng):
        ids = rng.choice(len(mapped), count, replace=False)
        corners = rng.integers(0, side - crop + 1, (count, 2))
        return np.c_[ids, corners], rng.random(count) < 0.5

    def each(source, begins, flips, flip):
        boxes = (source[i, y : y + crop, x : x + crop] for i, y, x in begins.tolist())
        return [flip(box) if f else box for box, f in zip(boxes, flips.tolist(), strict=True)]

    def by_windows(begins, flips):
        return planes(images.windows(begins, (1, crop, crop)).squeeze(1).reverse(2, where=flips))

    def by_stack(*picks):
        return planes(restride.stack(each(images, *picks, lambda box: box.reverse(1))))

    def by_numpy(*picks):
        return planes_by_numpy(np.stack(each(mapped, *picks, lambda box: box[:, ::-1])))

    def by_torch(*picks):
        return planes_by_torch(torch.stack(each(tensor, *picks, lambda box: box.flip(1))))

    remote = {"restride_python": by_windows, "restride_python_stack": by_stack}
    return Job(draw, remote, {"numpy": by_numpy, "torch": by_torch})


def write_photos(root, count, usual_size=(500, 375), jitter=25):
    """Returns their names. The grain is what makes a camera's file slow to decode."""
    rng, names = np.random.default_rng(0), [f"photo{i}.jpg" for i in range(count)]
    originals = [Image.open(path) for path in sorted(REPOSITORY.glob("docs/photos/*.jpg"))]
    for i, name in enumerate(names):
        size = (rng.integers(-jitter, jitter + 1, 2) + np.array(usual_size)).tolist()
        pixels = np.asarray(originals[i % len(originals)].resize(size))
        pixels = pixels + rng.integers(-6, 7, (*pixels.shape[:2], 1), np.int16)
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(root / name, quality=92)
    return names


def grey_levels_apart(actual, expected):
    return np.abs(actual.astype(np.float32) - expected) * STDDEV[:, None, None]


def photos(root, client):
    size, names = (224, 224), write_photos(root, 256)
    paths, opened = [str(root / name) for name in names], client.open_files(names)
    sides = np.array([photo.shape[:2] for photo in opened])
    mean, stddev = (torch.from_numpy(values)[:, None, None] for values in (MEAN, STDDEV))

    def draw(rng):
        """Top, left, height and width of each crop, and whether to flip it."""
        area = sides.prod(1) * rng.uniform(0.08, 1, len(sides))
        ratio = (4 / 3) ** rng.uniform(-1, 1, len(sides))
        extents = np.minimum(np.sqrt(np.c_[area / ratio, area * ratio]).astype(int), sides)
        boxes = np.c_[rng.integers(0, sides - extents + 1), extents]
        return boxes.tolist(), (rng.random(len(sides)) < 0.5).tolist()

    def by_restride(boxes, flips):
        pairs = zip(opened, boxes, strict=True)
        crops = [photo[y : y + h, x : x + w].resize(size) for photo, (y, x, h, w) in pairs]
        return planes(restride.stack(crops).reverse(2, where=flips))

    def one_at_a_time(prepare):
        """Each picture is finished while it is in cache, by PyTorch, whose casts are quickest."""

        def run(boxes, flips):
            out = torch.from_numpy(np.empty((len(paths), 3, *size), np.float16))
            scratch = torch.empty(3, *size)
            for row, path, box, flip in zip(out, paths, boxes, flips, strict=True):
                row.copy_(scratch.copy_(prepare(path, *box, flip)).sub_(mean).div_(stddev))
            return out

        return run

    def by_pillow(path, y, x, h, w, flip):
        image = Image.open(path).crop((x, y, x + w, y + h)).resize(size, Image.BILINEAR)
        return transforms.pil_to_tensor(image.transpose(Image.FLIP_LEFT_RIGHT) if flip else image)

    def by_torchvision(path, y, x, h, w, flip):
        image = torchvision.io.decode_jpeg(torchvision.io.read_file(path))
        image = transforms.resized_crop(image, y, x, h, w, size, antialias=True)
        return transforms.horizontal_flip(image) if flip else image

    def by_opencv(path, y, x, h, w, flip):
        image = cv2.resize(cv2.imread(path, cv2.IMREAD_COLOR_RGB)[y : y + h, x : x + w], size)
        return torch.from_numpy(cv2.flip(image, 1) if flip else image).permute(2, 0, 1)

    local = {"pillow": by_pillow, "torchvision": by_torchvision, "opencv": by_opencv}
    return Job(
        draw,
        {"restride_python": by_restride},
        {name: one_at_a_time(prepare) for name, prepare in local.items()},
        agrees=lambda *pair: grey_levels_apart(*pair).max() < 1.2,  # a level, and float16
        looser={
            # Its weights are coarser than Pillow's, so each of two passes may be a level off.
            "torchvision": lambda *pair: grey_levels_apart(*pair).max() < 2.2,
            "opencv": lambda *pair: grey_levels_apart(*pair).mean() < 2,  # does not antialias
        },
    )


def gpt2_shapes(width=768, layers=12):
    shapes = {"wte.weight": (50_257, width), "wpe.weight": (1024, width)}
    linear = {
        "attn.c_attn": (width, 3 * width),
        "attn.c_proj": (width, width),
        "mlp.c_fc": (width, 4 * width),
        "mlp.c_proj": (4 * width, width),
    }
    modules = {"ln_f": (width,)}
    for layer in range(layers):
        norms = dict.fromkeys(["ln_1", "ln_2"], (width,))
        modules |= {f"h.{layer}.{name}": shape for name, shape in (linear | norms).items()}
    for name, shape in modules.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    return shapes


def checkpoint(root, client):
    ranks, rng = 4, np.random.default_rng(0)
    weights = {name: rng.random(shape, np.float32) for name, shape in gpt2_shapes().items()}
    safetensors.numpy.save_file(weights, root / "model.safetensors")

    def first_shard(name, weight, shape, concatenate):
        """`weight` is anything that can be sliced."""
        before = (slice(None),) * (len(shape) - 1)
        if "c_attn" in name:  # queries, keys and values, each split by head
            third = shape[-1] // 3
            starts = range(0, shape[-1], third)
            return concatenate(
                [weight[(*before, np.s_[at : at + third // ranks])] for at in starts], -1
            )
        if "c_fc" in name:
            return weight[(*before, np.s_[: shape[-1] // ranks])]
        if name.endswith(("c_proj.weight", "wte.weight")):
            return weight[: shape[0] // ranks]
        return weight[:]

    def by_restride():
        store = client.open_tensors("model.safetensors")
        shards = {n: first_shard(n, w, w.shape, restride.concatenate) for n, w in store.items()}
        return client.fetch({n: w.astype("bfloat16") for n, w in shards.items()}, as_torch=True)

    def by_safetensors():
        with safetensors.safe_open(root / "model.safetensors", "pt") as file:
            slices = {name: file.get_slice(name) for name in file.keys()}  # noqa: SIM118
            return {
                name: first_shard(name, weight, weight.get_shape(), torch.cat).bfloat16()
                for name, weight in slices.items()
            }

    return Job(lambda _: [], {"restride_python": by_restride}, {"safetensors": by_safetensors})


JOBS = {f"job_{job.__name__}": job for job in [tokens, rows, crops, photos, checkpoint]}
