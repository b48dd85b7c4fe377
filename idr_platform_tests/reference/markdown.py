"""What the generated pages have in common."""

import inspect
import re

NOTICE = "<!-- Written by `python -m idr_platform_tests.reference`. Edit the descriptions in {}. -->\n"


def render_table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def get_docstring(model):
    """The class's own docstring, as one line."""
    return " ".join(inspect.cleandoc(vars(model).get("__doc__") or "").split())


def make_anchor(heading):
    """The fragment that GitHub gives a heading."""
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
