"""Add settings to `idr.yaml`, preserving its values, comments, quoting and indentation."""

import io
import re
from collections.abc import Mapping
from enum import StrEnum
from typing import Any

from ruamel.yaml import YAML, CommentedMap, CommentedSeq, CommentToken
from ruamel.yaml.comments import TaggedScalar
from ruamel.yaml.error import CommentMark
from ruamel.yaml.resolver import VersionedResolver
from ruamel.yaml.util import load_yaml_guess_indent

FILE_HEADER = "# Written by `idr init`. Check how each source is read, edit freely, then `idr run`.\n"
DEFAULT_INDENT = 2
UNLIMITED_WIDTH = 2**20


class _TextResolver(VersionedResolver):
    """Resolves scalars as text, like `settings.yaml_text`, so that `True` and `1e3` keep their spelling."""

    @property
    def versioned_resolver(self) -> Any:
        return {
            first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
            for first, resolvers in super().versioned_resolver.items()
        }


class ConfigEditor:
    """An editable copy of the text of a valid `idr.yaml`."""

    def __init__(self, text: str) -> None:
        self._yaml = YAML()
        self._yaml.Resolver = _TextResolver
        self._yaml.preserve_quotes, self._yaml.width = True, UNLIMITED_WIDTH
        document, indent, dash_offset = load_yaml_guess_indent(text, yaml=self._yaml)
        if dash_offset is None:
            self._yaml.indent(mapping=indent or DEFAULT_INDENT)
        else:
            self._yaml.indent(mapping=dash_offset or DEFAULT_INDENT, sequence=indent, offset=dash_offset)
        # ruamel.yaml drops the comments of a document that has no content.
        self._preamble = text.rstrip("\n") + "\n" if document is None else ""
        self._document = CommentedMap() if document is None else document

    def add_settings(
        self, section_name: str, name: str, settings: Mapping[str, Any], comments: Mapping[str, str]
    ) -> None:
        """Add `settings` under `section_name.name`, with `comments` by key. Existing keys are not changed."""
        self._detach_comments_after(section_name)
        entry = _get_block_mapping(_get_block_mapping(self._document, section_name), name)
        for key, value in settings.items():
            if key not in entry:
                entry[key] = _to_yaml_value(value)
                if key in comments:
                    entry.yaml_add_eol_comment(comments[key], key, column=0)

    def to_text(self) -> str:
        stream = io.StringIO()
        self._yaml.dump(self._document, stream)
        return self._preamble + stream.getvalue()

    def _detach_comments_after(self, section_name: str) -> None:
        """Attach the unindented comments between this section and the next one to the next one.

        ruamel.yaml attaches them to the section's last value, which would put new entries below them.
        """
        names = list(self._document)
        if section_name not in names[:-1]:
            return
        key: str | int
        parent, key = self._document, section_name
        while isinstance(child := parent[key], CommentedMap | CommentedSeq) and child:
            if child.fa.flow_style():
                break
            parent, key = child, list(child)[-1] if isinstance(child, CommentedMap) else len(child) - 1
        for token in parent.ca.items.get(key, ()):
            if isinstance(token, CommentToken) and (match := re.search(r"(?<=\n)\n*(#|\Z)", token.value)):
                token.value, comments = token.value[: match.start()], token.value[match.start() :]
                slots = self._document.ca.items.setdefault(names[names.index(section_name) + 1], [None] * 4)
                if comments:
                    slots[1] = [CommentToken(comments, CommentMark(0)), *(slots[1] or ())]


def _get_block_mapping(parent: CommentedMap, key: str) -> CommentedMap:
    """Return `parent[key]`, created if it is missing or null. Both get block style, which allows comments."""
    if parent.get(key) is None:
        parent[key] = CommentedMap()
    mapping: CommentedMap = parent[key]
    for node in (parent, mapping):
        node.fa.set_block_style()
    return mapping


def _to_yaml_value(value: Any) -> Any:
    match value:
        case dict():
            return CommentedMap({key: _to_yaml_value(item) for key, item in value.items()})
        case list() | tuple():
            sequence = CommentedSeq(map(_to_yaml_value, value))
            if not any(isinstance(item, dict) for item in value):
                sequence.fa.set_flow_style()
            return sequence
        case StrEnum():
            return value.value
        case bool() | int():
            return str(value).lower()
        case None:
            return TaggedScalar("null", tag="tag:yaml.org,2002:null")  # the default is an empty value
    return value


def compact_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Drop null and empty values, and unwrap one-column lists. An empty tuple is written as `[]`."""
    compacted = {}
    for key, value in settings.items():
        if isinstance(value, dict):
            value = compact_settings(value)
        elif isinstance(value, list) and len(value) == 1 and key not in ("optional", "ignore", "unresolved"):
            value = value[0]
        if value is not None and value != [] and value != {}:
            compacted[key] = value
    return compacted
