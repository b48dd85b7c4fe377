"""Split column and file names into words."""

import re

from anyascii import anyascii


def split_words(column_name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", column_name)
    text = re.sub(r"\be[-_ ]mail", "email", anyascii(spaced).lower())
    return re.findall(r"[a-z]+|[0-9]+", text)


def to_snake_case(column_name: str) -> str:
    return "_".join(split_words(column_name))[:60] or "column"
