"""The licences of what the programs carry with them, from Debian's records."""

import re
import subprocess
import sysconfig
from collections.abc import Iterable
from pathlib import Path

# Static and header-only libraries, which leave no file of their own.
COMPILED_IN = ("libcli11-dev", "libexpat1-dev", "libhdf5-dev", "nlohmann-json3-dev")
AUTHORITIES = "share/restride/ca-certificates.crt"
COMMON_LICENCES = Path("/usr/share/common-licenses")
# Where Debian's record of a source package does not tell a library from the programs beside it.
REMARKS = {
    "libcom-err2": """\
This library is built from lib/et alone, which is not under the GPL. It is Copyright 1987, 1988 by
the Student Information Processing Board of the Massachusetts Institute of Technology, under the
permissive terms at the top of its files.

"""
}
PREFACE = """\
The programs of restride come with the libraries below, as Debian built them but for their names
and search paths. Each file in lib/ can be replaced by another build of the same library. On Debian,
`apt-get source NAME=VERSION` fetches a library's source.

Each section is Debian's record of a whole source package, so it also covers tools, scripts and
documents that are not included here. Where a library offers the LGPL beside the GPL, it is used
under the LGPL.
"""


def dpkg_query(*arguments: str) -> str:
    result = subprocess.run(["dpkg-query", *arguments], capture_output=True, text=True)
    if result.returncode != 0:
        raise SystemExit(f"cannot find a library's licence: {result.stderr.strip()}")
    return result.stdout


def owners(libraries: Iterable[str]) -> dict[str, list[str]]:
    """The file names that auditwheel gave the libraries, by the package that each came from."""
    copies = {re.sub(r"-[0-9a-f]{8}\.", ".", name, count=1): name for name in libraries}
    folder = sysconfig.get_config_var("MULTIARCH")
    packages: dict[str, list[str]] = {}
    for line in dpkg_query("--search", *(f"*/{folder}/{name}" for name in copies)).splitlines():
        package, path = line.split(": ")
        packages.setdefault(package, []).append(copies[Path(path).name])
    return packages


def section(title: str, text: str) -> str:
    rule = "=" * 100
    return f"\n{rule}\n{title}\n{rule}\n\n{text}"


def notices(libraries: Iterable[str]) -> str:
    text = PREFACE
    places = dict.fromkeys(COMPILED_IN, "compiled in") | {"ca-certificates": AUTHORITIES}
    for package, files in owners(libraries).items():
        places[package] = "\n".join(f"lib/{name}" for name in sorted(files))
    for package, where in sorted(places.items()):
        source = dpkg_query("--show", "--showformat=${source:Package}=${source:Version}", package)
        name = package.split(":")[0]
        licence = Path("/usr/share/doc", name, "copyright").read_text("utf-8")
        text += section(f"{source}\n{where}", REMARKS.get(name, "") + licence)
    # Debian's files refer to the long licences instead of quoting them.
    cited = set(re.findall(rf"{COMMON_LICENCES}/([\w.+-]*\w)", text))
    for path in sorted(COMMON_LICENCES.iterdir()):
        if path.name in cited:
            text += section(str(path), path.read_text("utf-8"))
    return text
