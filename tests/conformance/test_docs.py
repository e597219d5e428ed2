"""The code on docs/other-languages.md."""

import re
import subprocess
import textwrap

from tests.support.processes import REPOSITORY, Server, environment

PAGE = (REPOSITORY / "docs/other-languages.md").read_text()
BLOCKS = re.findall(r"^```(\w*)\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)
# For each language: the tag of its code block, the example's file, and the indent of a statement.
EXAMPLES = {
    "go": ("go", "example/main.go", "\t"),
    "node": ("ts", "src/example.ts", ""),
    "java": ("java", "src/main/java/example/Example.java", "    "),
}


def blocks(tag: str) -> list[str]:
    return [text for found, text in BLOCKS if found == tag]


def test_the_page_has_no_other_code() -> None:
    tested = ["text", *(tag for excerpt, _, _ in EXAMPLES.values() for tag in ("sh", excerpt))]
    assert [tag for tag, _ in BLOCKS] == tested


def test_the_commands_print_what_the_page_shows(language: str, server: Server) -> None:
    [commands] = [text for text in blocks("sh") if text.startswith(f"cd client/{language}\n")]
    result = subprocess.run(
        ["bash", "-ec", commands],
        cwd=REPOSITORY,
        env=environment(RESTRIDE_SERVER=server.address),
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert blocks("text")[0] in result.stdout


def test_the_excerpt_is_part_of_the_example(language: str) -> None:
    tag, file, indent = EXAMPLES[language]
    source = (REPOSITORY / "client" / language / file).read_text()
    assert textwrap.indent(blocks(tag)[0], indent) in source
