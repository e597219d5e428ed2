"""Says where in the caller's lists a failed source is, since a request lists each only once.

No field of an error names its source, so this reads the server's words. Where they do not match,
the error stays as it is.
"""

import contextlib
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from restride._chain import Chain, Join, Leaf, Operand
from restride._errors import Error
from restride._requests import Job, Many

_SOURCE = re.compile(r"(?:the picture in )?sources\[(\d+)\]")
_PICTURE = re.compile(r"the picture in sources\[\d+\]: ")


def renamed(message: str, place: str) -> str:
    """The error of a sample that came from no file, with the caller's `place` for it."""
    return f"{place}: {_PICTURE.sub('', message)}"


@contextlib.contextmanager
def explained(job: Job, names: Sequence[Any] | None = None) -> Iterator[None]:
    """`names` are the caller's for the job's results, if it gave several."""
    try:
        yield
    except Error as error:
        found = _SOURCE.match(str(error))
        if found and isinstance(job, Many) and int(found[1]) < len(job.sources):
            labels = [f"item {name!r}" for name in names or ()] or [""]
            results = zip(labels, job.results, strict=False)
            place = _find(job.sources[int(found[1])], results, set())
            if place:
                error.args = (f"{error} (sources[{found[1]}] is {place})",)
        raise


def _find(
    source: Leaf, chains: Iterable[tuple[str, Chain]], seen: set[Join | Operand]
) -> str | None:
    for label, chain in chains:
        if chain.source is source:
            return label
        inputs = []
        if isinstance(chain.source, Join) and chain.source not in seen:
            seen.add(chain.source)
            inputs = [(f"part {i}", part) for i, part in enumerate(chain.source.parts)]
        inputs += [("an operand", each.chain) for each in chain.operands() if each not in seen]
        seen.update(chain.operands())
        if inner := _find(source, inputs, seen):
            return f"{inner} of {label}" if label else inner
    return None
