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
PREFACE = Path(__file__).resolve().parents[1] / "packaging/notices-preface.txt"  # the image's too
CHANGES = """\
The files in lib/ are as Debian built them, but that auditwheel has changed their names, the names
of the libraries that they load, and their search paths.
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
    text = PREFACE.read_text("utf-8") + CHANGES
    places = dict.fromkeys(COMPILED_IN, "compiled in") | {"ca-certificates": AUTHORITIES}
    for package, files in owners(libraries).items():
        places[package] = "\n".join(f"lib/{name}" for name in sorted(files))
    for package, where in sorted(places.items()):
        source = dpkg_query("--show", "--showformat=${source:Package}=${source:Version}", package)
        name = package.split(":")[0]
        licence = Path("/usr/share/doc", name, "copyright").read_text("utf-8")
        # ./dev library-sources fetches what it finds as NAME=VERSION on a line of its own.
        text += section(f"{source}\n{where}", licence)
    # Debian's files refer to the long licences instead of quoting them.
    cited = set(re.findall(rf"{COMMON_LICENCES}/([\w.+-]*\w)", text))
    for path in sorted(COMMON_LICENCES.iterdir()):
        if path.name in cited:
            text += section(str(path), path.read_text("utf-8"))
    return text
