import re
from pathlib import Path

from kithrec.cli.reference import generate_reference

DOCS_DIRECTORY = Path(__file__).parents[1] / "docs"


def test_the_command_reference_is_current():
    assert (DOCS_DIRECTORY / "commands.md").read_text(encoding="utf-8") == generate_reference(), "run `make docs`"


def test_every_link_into_the_command_reference_has_a_heading():
    anchors = {heading.replace(" ", "-") for heading in re.findall(r"^## (.*)$", generate_reference(), re.MULTILINE)}
    for path in DOCS_DIRECTORY.glob("*.md"):
        assert set(re.findall(r"commands\.md#([\w-]+)", path.read_text(encoding="utf-8"))) <= anchors, path
