"""restride's C++ library and client, through native.cc."""

import ctypes
import functools
import weakref
from ctypes import c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p

from restride.v1 import batch_pb2
from restride.v1 import service_pb2 as pb
from tests.support import stock
from tests.support.processes import REPOSITORY

library = ctypes.CDLL(str(REPOSITORY / "build/tests/bench/librestride_bench.so"))
for name, result, arguments in [
    ("NewJob", c_void_p, [c_char_p, c_int, c_void_p, c_size_t, c_void_p, c_size_t]),
    ("NewPool", c_void_p, [c_int]),
    ("PlanAndExecute", None, [c_void_p, c_void_p]),
    ("NewParts", c_void_p, [c_char_p, c_int]),
    ("PlanAndExecuteParts", None, [c_void_p, c_void_p]),
    ("PlainCopy", None, [c_void_p, c_void_p, c_int64, c_bool]),
    ("NewClient", c_void_p, [c_char_p, c_char_p]),
    ("DeleteClient", None, [c_void_p]),
    ("CallServer", None, [c_void_p, c_void_p]),
    ("StartEchoServer", c_int, []),
    ("NewEchoStub", c_void_p, [c_char_p]),
    ("CallEcho", None, [c_void_p, c_void_p]),
]:
    getattr(library, name).restype = result
    getattr(library, name).argtypes = arguments

pool = functools.cache(library.NewPool)


def bind(function, context, x, operations, out):
    """A contender that runs function(job, context) from x into out."""
    header = pb.UploadHeader(input=stock.spec(x), operations=operations).SerializeToString()
    job = library.NewJob(header, len(header), x.ctypes.data, x.nbytes, out.ctypes.data, out.nbytes)
    return lambda: function(job, context)


def kernel(x, operations, out, threads=1):
    return bind(library.PlanAndExecute, pool(threads), x, operations, out)


def batch(x, parts, out):
    encoded = batch_pb2.Batch(sources=[{}], parts=parts).SerializeToString()
    return bind(library.PlanAndExecuteParts, library.NewParts(encoded, len(encoded)), x, [], out)


def plain_copy(target, source, bypass_cache):
    library.PlainCopy(target.ctypes.data, source.ctypes.data, target.nbytes, bypass_cache)


def remote(address, x, operations, out, ca_file=None):
    client = library.NewClient(address.encode(), ca_file and bytes(ca_file))
    run = bind(library.CallServer, client, x, operations, out)
    weakref.finalize(run, library.DeleteClient, client)
    return run


def tune_allocator():
    """Large temporaries then reuse their pages, which is every peer's best setting."""
    libc = ctypes.CDLL(None)
    trim_threshold, mmap_max = -1, -4
    libc.mallopt(trim_threshold, 2**31 - 1)
    libc.mallopt(mmap_max, 0)
