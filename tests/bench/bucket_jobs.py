"""Pictures, an epoch and Zarr windows from a bucket on loopback that takes 30 ms for a request."""

import collections
import contextlib
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tensorstore
import zarr

import restride
from restride import transforms as T
from restride.data import Loader, Samples, WebDataset
from tests.bench import stored_jobs
from tests.bench.job import identical
from tests.bench.job_timing import LEAST_ROUNDS
from tests.bench.jobs import write_photos
from tests.support.bucket_site import tar_of
from tests.support.buckets import FolderBucket
from tests.support.certificates import Authority
from tests.support.processes import Server, environment

DELAY, BATCH_SIZE, SHARDS = 0.03, 256, 16
RECIPE = T.Compose([T.RandomResizedCrop(224), T.RandomHorizontalFlip(), T.PILToTensor()])


@dataclass
class Way:
    run: Callable  # a seed -> an array
    server: Server | None = None
    bucket: FolderBucket | None = None


class Places(contextlib.ExitStack):
    """Starts servers for `root`, each with a bucket of its own."""

    def __init__(self):
        super().__init__()
        self.root = Path(self.enter_context(tempfile.TemporaryDirectory()))

    def bucket(self, tls=False, slow_share=0):
        authority = Authority(self.root) if tls else None
        bucket = self.enter_context(FolderBucket(self.root, authority, delay=DELAY))
        if slow_share:
            bucket.fail("slow", slow_share, seconds=1 - DELAY)
        return bucket

    def way(self, prepare, bucket=None):
        """`prepare` takes a client, and returns what is timed. With no bucket, it has the disk."""
        server = self.enter_context(bucket.server() if bucket else Server("--data-root", self.root))
        return Way(prepare(restride.Client(server.address)), server, bucket)


def write_shards(root, names, count):
    """Each has all of the pictures."""
    members = []
    for i, name in enumerate(names):
        members += [(f"{i:06}.jpg", (root / name).read_bytes()), (f"{i:06}.cls", b"%d" % (i % 8))]
    shards = [f"{shard}.tar" for shard in range(count)]
    for shard in shards:
        (root / shard).write_bytes(tar_of(members))
    return shards


def epochs(make_dataset):
    def prepare(client):
        loader = Loader(make_dataset(client), RECIPE, BATCH_SIZE, shuffle=True)

        def epoch(seed):
            loader.set_epoch(seed)
            return np.concatenate([batch["image"][:, :, ::16, ::16].copy() for batch in loader])

        return epoch

    return prepare


def batch(places):
    """An epoch of one batch, so nothing is fetched ahead."""
    names = write_photos(places.root, BATCH_SIZE)
    shards = write_shards(places.root, names, SHARDS)
    scattered = [i % SHARDS * BATCH_SIZE + i for i in range(BATCH_SIZE)]  # so that none are joined
    loose = epochs(lambda client: Samples(client, [{"image": name} for name in names]))
    members = epochs(lambda client: WebDataset(client, shards, image="jpg").subset(scattered))
    return {
        "disk": places.way(loose),
        "loose": places.way(loose, places.bucket()),
        "members": places.way(members, places.bucket()),
    }


def shards(places):
    names = write_shards(places.root, write_photos(places.root, BATCH_SIZE), SHARDS)
    prepare = epochs(lambda client: WebDataset(client, names, image="jpg", label="cls"))
    return {
        "disk": places.way(prepare),
        "bucket": places.way(prepare, places.bucket()),
        "tls": places.way(prepare, places.bucket(tls=True)),
        "1%_slow": places.way(prepare, places.bucket(slow_share=0.01)),
    }


def windows(places):
    """Those of job_zarr, from an array with shards and from one without."""
    side, size = stored_jobs.SIDE, stored_jobs.WINDOW
    x = stored_jobs.volume(side)

    def begins(seed):
        return np.random.default_rng(seed).integers(0, side - size + 1, (stored_jobs.COUNT, 3))

    def by_restride(name):
        def prepare(client):
            tensor = client.open(name)
            return lambda seed: tensor.windows(begins(seed), (size,) * 3).numpy()

        return places.way(prepare, places.bucket())

    def by_tensorstore(name, reopens):
        """Each call of restride's reads the metadata, so that it sees an array that has changed."""
        bucket = places.bucket()
        kvstore = {"driver": "s3", "bucket": bucket.name, "path": f"{name}/"}
        kvstore |= {"endpoint": bucket.endpoint, "aws_region": "us-east-1"}
        context = {"cache_pool": {"total_bytes_limit": 0}, "aws_credentials": {"type": "anonymous"}}
        spec = {"driver": "zarr3", "kvstore": kvstore, "context": context}
        store = tensorstore.open(spec).result()

        def read(seed):
            boxes = [stored_jobs.box(begin, size) for begin in begins(seed).tolist()]
            array = tensorstore.open(spec).result() if reopens else store
            with tensorstore.Batch() as together:  # so that it joins ranges and shares indices
                stacked = tensorstore.stack([array[box].translate_to[0] for box in boxes])
                result = stacked.read(batch=together)
            return result.result()

        return Way(read, bucket=bucket)

    ways = {}
    for name, shape in [("sharded", (256,) * 3), ("plain", None)]:
        options = {"chunks": stored_jobs.CHUNKS, "compressors": zarr.codecs.ZstdCodec()}
        zarr.create_array(places.root / name, data=x, shards=shape, **options)
        ways[f"{name}_restride"] = by_restride(name)
        ways[f"{name}_tensorstore"] = by_tensorstore(name, reopens=False)
        ways[f"{name}_tensorstore_reopened"] = by_tensorstore(name, reopens=True)
    return ways


CASES = {"bucket_batch": batch, "job_bucket": shards, "bucket_zarr": windows}


def run_once(who, way, seed):
    """The result, and its figures by their kind and name."""
    clocks = {("seconds", who): time.perf_counter, ("cpu_seconds", who): time.process_time}
    if way.server:
        clocks["cpu_seconds", f"{who}_server"] = way.server.cpu_seconds
    if way.bucket:
        clocks["cpu_seconds", f"{who}_store"] = way.bucket.cpu_seconds
        way.bucket.requests(clear=True)
    before = {name: clock() for name, clock in clocks.items()}
    result = way.run(seed)
    figures = {name: clock() - before[name] for name, clock in clocks.items()}
    if way.bucket:  # What has no key asks for the bucket's health.
        figures["requests", who] = sum(bool(request.key) for request in way.bucket.requests())
    return result, figures


def measure(name, seconds):
    """The medians, under "seconds", "cpu_seconds" and "requests". All ways must agree."""
    clean = environment(no_proxy="127.0.0.1", AWS_EC2_METADATA_DISABLED="true")
    os.environ.clear()  # for TensorStore, in this process
    os.environ.update(clean)
    rng, samples = np.random.default_rng(0), collections.defaultdict(list)
    with Places() as places:
        ways = CASES[name](places)
        for way in ways.values():
            way.run(0)  # to connect
        deadline, rounds = time.monotonic() + seconds, 0
        while rounds < LEAST_ROUNDS or time.monotonic() < deadline:
            rounds, results = rounds + 1, []
            for who in rng.permutation(list(ways)).tolist():
                result, figures = run_once(who, ways[who], rounds)
                results.append(result)
                for figure, value in figures.items():
                    samples[figure].append(value)
            if not all(identical(result, results[0]) for result in results):
                raise AssertionError("the ways gave different answers")
    medians = collections.defaultdict(dict)
    for (kind, who), values in sorted(samples.items()):
        medians[kind][who] = statistics.median(values)
    return medians
