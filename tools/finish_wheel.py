"""Adds authorities and licences to a wheel that auditwheel has repaired, and makes the tar file."""

import argparse
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from notices import AUTHORITIES, notices

REPOSITORY = Path(__file__).resolve().parents[1]


def run_wheel(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", "wheel", *arguments], check=True, stdout=subprocess.PIPE)


def add_authorities(package: Path) -> None:
    """For a system that has none. Only Mozilla's: this machine's bundle may hold private ones."""
    files = sorted(Path("/usr/share/ca-certificates/mozilla").glob("*.crt"))
    if not files:
        raise SystemExit("there are no certificate authorities; install ca-certificates")
    (package / AUTHORITIES).write_bytes(b"".join(file.read_bytes() for file in files))


def add_licences(info: Path, libraries: Path) -> Path:
    """Returns their folder."""
    folder = info / "licenses"
    folder.mkdir()
    shutil.copy(REPOSITORY / "LICENSE", folder)
    text = notices(path.name for path in libraries.iterdir())
    (folder / "THIRD-PARTY-NOTICES").write_text(text, "utf-8")
    headers, _, description = (info / "METADATA").read_text("utf-8").partition("\n\n")
    lines = headers.splitlines() + [f"License-File: {p.name}" for p in sorted(folder.iterdir())]
    lines[0] = "Metadata-Version: 2.4"  # the first to have License-File
    (info / "METADATA").write_text("\n".join([*lines, "", description]), "utf-8")
    return folder


def for_anyone(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    """Leaves out the user and the umask of the build."""
    entry.uid = entry.gid = 0
    entry.uname = entry.gname = "root"
    entry.mode = 0o755 if entry.mode & 0o100 else 0o644
    return entry


def write_tar(output: Path, name: str, parts: list[Path]) -> None:
    with tarfile.open(output / f"{name}.tar.gz", "w:gz", compresslevel=6) as tar:
        for part in parts:
            tar.add(part, f"{name}/{part.name}", filter=for_anyone)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path)
    parser.add_argument("output", type=Path, help="the folder for both files")
    arguments = parser.parse_args()
    _, version, _, _, platform = arguments.wheel.stem.split("-")
    if not platform.startswith("manylinux"):
        raise SystemExit(f"{arguments.wheel.name} would run only on the system that built it")
    with tempfile.TemporaryDirectory() as scratch:
        run_wheel("unpack", "--dest", scratch, arguments.wheel)
        [tree] = Path(scratch).iterdir()
        [info] = tree.glob("*.dist-info")
        package = tree / "restride_server"
        add_authorities(package)
        licences = add_licences(info, package / "lib")
        run_wheel("pack", "--dest-dir", arguments.output, tree)
        parts = [package / "bin", package / "lib", package / "share", *sorted(licences.iterdir())]
        write_tar(arguments.output, f"restride-{version}-{platform}", parts)


if __name__ == "__main__":
    main()
