"""Renders docs/configuration.md from the field descriptions in `idr_platform/settings`."""

import json
from enum import Enum
from types import NoneType, UnionType
from typing import Annotated, Literal, TypeAliasType, Union, get_args, get_origin

from pydantic import BaseModel

from idr_platform.settings import Settings
from idr_platform.settings.yaml_text import MAX_BYTES, MAX_DEPTH, MAX_VALUES
from idr_platform_tests.reference.markdown import NOTICE, get_docstring, make_anchor, render_table

INTRODUCTION = f"""# Configuration

Every command reads `idr.yaml` in the current directory. `idr init` writes its `sources`, and everything else
has a default. An invalid or unknown setting stops the command with a message that names its key. Secrets are
never in the file: a setting that ends in `_env` names the environment variable that contains one.

| Option | Variable | Selects |
| --- | --- | --- |
| `--config FILE` | `IDR_CONFIG` | The settings file. Its paths and `.idr/` are relative to its directory |
| `--brand NAME` | `IDR_BRAND` | One of several brands |
| `--env NAME` | `IDR_ENV` | The environment: `prod` by default, `dev`, or one of your own |
| `--set KEY=VALUE` | | One setting, for one `idr run` or `idr preview`: `--set guards.ceiling=80` |

The file may have {MAX_BYTES:,} bytes, {MAX_DEPTH} levels of nesting and, with its aliases expanded,
{MAX_VALUES:,} values.

`brands` and `environments` [hold any of the settings below](operating.md#brands-and-environments), by name.
Sections merge key by key, and a list replaces a list.

## Sections

In a heading, `NAME` is a name that you choose, and `[]` an item of a list.
"""
GUIDES = {
    "sources": "sources.md",
    "identifiers": "resolution.md",
    "guards": "resolution.md",
    "matching": "matching.md",
    "golden": "golden-record.md",
    "traits": "traits.md",
    "audiences": "sync.md",
    "destinations": "sync.md",
    "sync": "sync.md",
    "automation": "operating.md",
    "gate": "operating.md",
    "alerts": "operating.md",
    "server": "api.md",
    "registry": "registry.md",
    "warehouse": "warehouse.md",
    "retention": "production.md",
    "backup": "production.md",
    "monitoring": "production.md",
    "spark": "sizing.md",
}
TYPE_NAMES = {str: "string", int: "integer", float: "number", bool: "boolean"}


def render_settings():
    sections = list(list_sections(Settings, ""))
    first_headings = {}
    for heading, _ in sections[1:]:
        first_headings.setdefault(heading.split(".")[0], heading)
    index = [
        (f"[`{name}`](#{make_anchor(heading)})", f"[{guide}]({guide})" if (guide := GUIDES.get(name)) else "")
        for name, heading in first_headings.items()
    ]
    parts = [
        NOTICE.format("idr_platform/settings") + INTRODUCTION.strip(),
        render_table(["Section", "Explained in"], index),
    ]
    for heading, model in sections:
        rows = [
            (f"`{name}`", _describe_type(field.annotation), _describe_default(field), field.description)
            for name, field in list_settings(model)
        ]
        if rows:
            parts += [f"### `{heading}`" if heading else "### Top level", heading and get_docstring(model)]
            parts.append(render_table(["Setting", "Type", "Default", "Description"], rows))
    return "\n\n".join(filter(None, parts)) + "\n"


def list_sections(model, path, label=""):
    """Yield the heading and the model of a section, followed by those of its subsections."""
    yield path + label, model
    for name, field in model.model_fields.items():
        inner = list(_find_models(field.annotation, f"{path}.{field.alias or name}".lstrip(".")))
        # A model that several members of a union contain is listed once.
        inner = list(
            {found_model: (found_path, found_model) for found_path, found_model in inner[::-1]}.values()
        )
        for inner_path, inner_model in inner[::-1]:
            kind = (
                f", type {get_args(inner_model.model_fields['type'].annotation)[0]}" if len(inner) > 1 else ""
            )
            yield from list_sections(inner_model, inner_path, kind)


def list_settings(model):
    """Yield the name and field of each setting, except top-level sections, which have their own headings."""
    for name, field in model.model_fields.items():
        if model is not Settings or not any(_find_models(field.annotation, "")):
            yield field.alias or name, field


def _find_models(annotation, path):
    if isinstance(annotation, TypeAliasType):
        annotation = annotation.__value__
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield path, annotation
    step = {dict: ".NAME", list: "[]"}.get(get_origin(annotation), "")
    for argument in get_args(annotation):
        yield from _find_models(argument, path + step)


def _describe_type(annotation):
    origin, arguments = get_origin(annotation), get_args(annotation)
    if isinstance(annotation, TypeAliasType):
        return _describe_type(annotation.__value__)
    if origin is Annotated:
        return _describe_type(arguments[0])
    if origin is Literal:
        return " or ".join(f"`{choice}`" for choice in arguments)
    if origin in (Union, UnionType):
        return " or ".join(dict.fromkeys(_describe_type(each) for each in arguments if each is not NoneType))
    if origin is list:
        return f"list of {_describe_type(arguments[0])}" if get_origin(arguments[0]) is Literal else "list"
    if origin is dict:
        return "mapping"
    if issubclass(annotation, Enum):
        return " or ".join(f"`{member.value}`" for member in annotation)
    return "section" if issubclass(annotation, BaseModel) else TYPE_NAMES.get(annotation, "string")


def _describe_default(field):
    if field.is_required():
        return "required"
    default = field.get_default(call_default_factory=True)
    if default is None or default in ([], {}) or isinstance(default, BaseModel):
        return ""
    values = default if isinstance(default, list) else [default]
    return ", ".join(f"`{value if isinstance(value, str) else json.dumps(value)}`" for value in values)
