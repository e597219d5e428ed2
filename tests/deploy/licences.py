"""What the licences of the libraries ask of the wheel, the tar file and the image."""

import re
from pathlib import Path

from tests.deploy.tools import run

COMMON_LICENCES = Path("/usr/share/common-licenses")
# The libraries under the LGPL, by their names in the notice and the starts of their files' names.
LESSER_GPL = {
    "GMP": "libgmp",
    "GnuTLS": "libgnutls",
    "Nettle": "libnettle",
    **{name: name for name in ("libhogweed", "libidn2", "libkeyutils", "libmicrohttpd")},
    **{name: name for name in ("librtmp", "libtasn1", "libunistring")},
}


def source_of(library):
    """As NAME=VERSION, from this system's records. The name may have auditwheel's hash in it."""
    name = re.sub(r"-[0-9a-f]{8}\.", ".", library)
    package = run("dpkg-query", "--search", f"*-linux-gnu/{name}").split(": ")[0]
    return run("dpkg-query", "--show", "--showformat=${source:Package}=${source:Version}", package)


def named_sources(notices):
    return set(re.findall(r"^[a-z0-9][a-z0-9.+-]+=\d\S*$", notices, re.M))


def check_notices(notices, libraries, records=""):
    """Returns the names of the common licences whose texts have to come with the libraries."""
    preface = notices.split("\nThe packages\n")[0]
    for name, start in LESSER_GPL.items():
        assert name in preface and any(library.startswith(start) for library in libraries), name
    for words in ("Lesser General Public", "Independent JPEG Group", "library-sources.tar"):
        assert words in preface
    names = {source.split("=")[0] for source in named_sources(notices)}
    assert names >= {"ca-certificates", "cli11", "expat", "hdf5", "nlohmann-json3"}
    cited = set(re.findall(r"common-licenses/([\w.+-]*\w)", notices + records))
    assert cited >= {"Apache-2.0", "GPL-3", "LGPL-2.1", "LGPL-3", "MPL-2.0"}
    return cited


def check_root(root):
    """The files of the image, whose packages may be newer than this system's."""
    notices = (root / "usr/share/doc/restride/THIRD-PARTY-NOTICES").read_text()
    records = ""
    for path in (root / "var/lib/dpkg/status.d").iterdir():
        records += (root / "usr/share/doc" / path.name / "copyright").read_text()
        fields = dict(re.findall(r"^(Source|Version): (.+)$", path.read_text(), re.M))
        # Each of a source's name and version is given only where it differs from the package's.
        name, _, version = fields.get("Source", path.name).partition(" ")
        assert f"{name}={version.strip('()') or fields['Version']}" in named_sources(notices)
    for name in check_notices(notices, [path.name for path in root.rglob("lib*.so*")], records):
        assert (root / "usr/share/common-licenses" / name).read_text()
