"""Read YAML with every scalar as text, so that only the settings model assigns types."""

from pathlib import Path
from typing import Any, ClassVar

import yaml
from yaml.reader import Reader

from idr_platform.errors import IdrError

MAX_BYTES = 1_000_000
MAX_DEPTH = 20
MAX_VALUES = 200_000  # with aliases expanded
TOO_DEEP_MESSAGE = f"it is nested deeper than the limit of {MAX_DEPTH} levels"
HINTS = {
    "'\\t'": "Indent with spaces, not tabs.",
    "mapping values are not allowed": "Check the indentation, and put a value that has a colon in quotes.",
    "escape": "Write a path with `/`, or in single quotes.",
}


class _Loader(yaml.SafeLoader):
    """A loader without implicit types, which rejects duplicate keys.

    The default loader would read the region `NO` as false and the column `007` as 7.
    """

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def fetch_more_tokens(self) -> None:
        if self.flow_level + len(self.indents) > 2 * MAX_DEPTH:
            raise yaml.MarkedYAMLError(problem=TOO_DEEP_MESSAGE, problem_mark=self.get_mark())
        super().fetch_more_tokens()

    def construct_document(self, node: yaml.Node) -> Any:
        """Enforce MAX_DEPTH and MAX_VALUES. Aliases can expand to billions of values, or form a cycle."""
        stack, count = [(node, 0)], 0
        while stack:
            current, depth = stack.pop()
            children = current.value if isinstance(current, yaml.SequenceNode) else []
            if isinstance(current, yaml.MappingNode):
                children = [child for entry in current.value for child in entry]
            count += len(children)
            if depth > MAX_DEPTH or count > MAX_VALUES:
                too_many = f"it has more than the limit of {MAX_VALUES:,} values"
                problem = TOO_DEEP_MESSAGE if depth > MAX_DEPTH else too_many
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=current.start_mark)
            stack += [(child, depth + 1) for child in children]
        return super().construct_document(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"`{key.value}` is set twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def parse_yaml(text: str) -> Any:
    return yaml.load(text, _Loader)


def read_settings_text(path: Path) -> str:
    """Return the text of `path`, with no-break spaces (common in text pasted from the web) replaced."""
    if not path.is_file():
        raise IdrError(f"{path} does not exist. Create it with `idr init FILE...`, or pass --config.")
    if path.stat().st_size > MAX_BYTES:
        raise IdrError(f"{path.name} is larger than the limit of {MAX_BYTES:,} bytes.")
    content = path.read_bytes()
    try:
        text = content.decode(Reader(content).encoding or "utf-8")
    except yaml.YAMLError:
        raise IdrError(f"{path.name} is not UTF-8 text. Save it as UTF-8.") from None
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\xa0", " ")


def read_yaml(path: Path) -> dict[str, Any]:
    """Return the top-level mapping of `path`, without its empty sections."""
    try:
        document = parse_yaml(read_settings_text(path)) or {}
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = next((hint for fragment, hint in HINTS.items() if fragment in (error.problem or "")), "")
        raise IdrError(f"{path.name}{line}: {error.problem}. {hint}".strip()) from None
    if not isinstance(document, dict):
        raise IdrError(f"{path.name} must hold settings such as `sources:`.")
    return {key: value for key, value in document.items() if value is not None}
