"""Print a report, and write its two files."""

import json
from collections.abc import Sequence
from pathlib import Path

import jinja2
import rich.box
import rich.console
import rich.table
from rich.text import Text

from kithrec.training.evaluation.report.sections import Section
from kithrec.training.evaluation.summary import Json

CONSOLE_WIDTH = 160  # a narrower terminal wraps lines instead of truncating values


def publish(summary: Json, sections: Sequence[Section], stem: Path) -> None:
    console = rich.console.Console(width=CONSOLE_WIDTH, markup=False, highlight=False, emoji=False)
    for section in sections:
        console.print(f"\n{section.title}", style="bold")
        console.print(section.text, width=100)
        for table in section.tables:
            shown = rich.table.Table(*table.header, box=rich.box.SIMPLE_HEAD, show_edge=False)
            for row in table.rows:
                shown.add_row(*(Text(f"{cell.text} {cell.margin}".strip(), "bold" * cell.best) for cell in row))
            console.print(f"\n{table.title}", shown)
    data, page = stem.with_suffix(".json"), stem.with_suffix(".html")
    data.write_text(json.dumps(summary, indent=2, allow_nan=False), encoding="utf-8")
    page.write_text(render_html(sections), encoding="utf-8")
    console.print(f"\nWrote {page} and {data}", soft_wrap=True)


def render_html(sections: Sequence[Section]) -> str:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    templates = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    return templates.get_template("page.html").render(sections=sections)
