"""The README's first example, which every way of installing restride has to run."""

import re
import shutil

from tests.support.processes import REPOSITORY


def prepare(folder, address=None):
    """Writes example.py and its photographs into the data root, and returns the former.

    An address takes the place of local_server's.
    """
    code = (REPOSITORY / "README.md").read_text().split("```python\n")[1].split("```")[0]
    if address:
        code, count = re.subn(r"restride\.local_server\(.*?\)", f"nullcontext({address!r})", code)
        assert count == 1
        code = f"from contextlib import nullcontext\n{code}"
    (folder / "example.py").write_text(code)
    shutil.copytree(REPOSITORY / "docs/photos", folder / "docs/photos")
    for path in [folder / "docs", *folder.glob("docs/**/*")]:
        path.chmod(0o755)  # the image's server is another user
    return folder / "example.py"


def check(printed):
    """One batch, with two photographs of each of the three classes."""
    batch = re.fullmatch(r"\(6, 3, 224, 224\) \[(.*)\]", printed.strip())
    assert batch, printed
    assert sorted(map(int, batch[1].split())) == [0, 0, 1, 1, 2, 2]
