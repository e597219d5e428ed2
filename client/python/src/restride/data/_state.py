"""A loader's saved state.

It is a format that every later release reads. Readers ignore keys that they do not know, so a key
may be added if it has a default. Any other change needs a new version.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from restride._errors import invalid

_VERSION = 1


class Place(NamedTuple):
    epoch: int
    position: int  # how much of the epoch's order all ranks together have given out


class Identity(NamedTuple):
    """What gives a place its meaning."""

    seed: int
    shuffle: bool
    samples: int
    fingerprint: int


def encode(place: Place, identity: Identity) -> dict[str, int]:
    return {"version": _VERSION, **place._asdict(), **identity._asdict()}


def decode(state: Mapping[str, Any], identity: Identity) -> Place:
    if not isinstance(state, Mapping):
        raise TypeError(f"the state is a {type(state).__name__}; it must be from state_dict")
    if (version := _number(state, "version")) != _VERSION:
        raise invalid(f"the state has version {version}, and this release reads {_VERSION}")
    seed, shuffle, samples, fingerprint = (_number(state, key) for key in Identity._fields)
    if samples != identity.samples:
        raise invalid(
            f"the state is of another data set, with {samples} samples; this one has "
            f"{identity.samples}"
        )
    if fingerprint != identity.fingerprint:
        raise invalid("the state is of another data set, which has as many samples as this one")
    if (seed, shuffle) != (identity.seed, identity.shuffle):
        raise invalid(
            f"the state is of a loader with seed={seed} and shuffle={bool(shuffle)}; this one has "
            f"seed={identity.seed} and shuffle={identity.shuffle}"
        )
    place = Place(*(_number(state, key) for key in Place._fields))
    if place.position > samples:
        raise invalid(f"the state's position is {place.position}; it must be at most {samples}")
    return place


def _number(state: Mapping[str, Any], key: str) -> int:
    if key not in state:
        raise invalid(f"the state lacks {key!r}, so it is not from a loader's state_dict")
    value = state[key]
    if not isinstance(value, int) or not 0 <= value < 1 << 64:
        raise invalid(f"the state's {key} is {value!r}; it must be an integer from 0 to 2**64 - 1")
    return value
