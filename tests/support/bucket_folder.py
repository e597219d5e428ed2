"""How a folder reads as a bucket: its files are the objects, and their paths the keys."""

import os
import stat
import urllib.parse


def parse_target(target):
    """The bucket, key and query of a request line's target."""
    path, _, query = target.partition("?")
    bucket, _, key = urllib.parse.unquote(path[1:], errors="surrogateescape").partition("/")
    fields = urllib.parse.parse_qsl(query, keep_blank_values=True) if query else ()
    return bucket, key, dict(fields)


def object_status(folder, key):
    """The file's `stat`, or None. Keys are text, so `a//b` and `a/./b` are not `a/b`."""
    if {"", ".", ".."} & set(key.split("/")):
        return None
    try:
        status = os.stat(f"{folder}/{key}")
    except (OSError, ValueError):
        return None
    return status if stat.S_ISREG(status.st_mode) else None


def version(status):
    return f"{hash((status.st_ino, status.st_size, status.st_ctime_ns)) % 2**64:032x}"


def keys(folder, prefix, markers=False):
    """The keys that start with `prefix`, lazily and in the order of their bytes.

    With `markers`, an empty folder has a key that ends in a slash, as consoles make one.
    """
    above, slash, start = prefix.rpartition("/")
    if slash and {"", ".", ".."} & set(above.split("/")):
        return
    try:
        with os.scandir(f"{folder}/{above}") as entries:
            names = [
                entry.name + "/" * entry.is_dir(follow_symlinks=False)
                for entry in entries
                if entry.name.startswith(start)
                and (entry.is_file() or entry.is_dir(follow_symlinks=False))
            ]
    except (OSError, ValueError):
        return
    if markers and slash and not start and not names:
        yield prefix
    for name in sorted(names, key=os.fsencode):
        if name.endswith("/"):
            yield from keys(folder, above + slash + name, markers)
        else:
            yield above + slash + name
