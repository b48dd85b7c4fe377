"""Loads `idr.yaml` into one Project per brand."""

import difflib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from pydantic import TypeAdapter, ValidationError

from idr_platform import hooks
from idr_platform.errors import IdrError
from idr_platform.settings.collector import add_collector_source
from idr_platform.settings.model import Settings
from idr_platform.settings.section import NAME_PATTERN, Name
from idr_platform.settings.yaml_text import parse_yaml, read_yaml

DEFAULT_BRAND = "default"
DEFAULT_ENVIRONMENT = "prod"


@dataclass(frozen=True)
class Project:
    """One brand in one environment."""

    config: Path
    settings: Settings
    brand: str = DEFAULT_BRAND
    environment: str = DEFAULT_ENVIRONMENT
    brands: tuple[str, ...] = (DEFAULT_BRAND,)  # every brand in the settings file
    overrides: tuple[str, ...] = ()  # already applied to `settings`

    @property
    def root(self) -> Path:
        """The base directory of relative paths."""
        return self.config.parent

    @property
    def labels_path(self) -> Path | None:
        """The file of labelled pairs that the matching model is trained on, if matching uses one."""
        matching = self.settings.matching
        return self.root / matching.labels if matching.enabled and matching.labels else None

    @property
    def home(self) -> Path:
        """The directory that all brands and environments share, for example for Dagster's run history."""
        return self.root / ".idr"

    @property
    def directory(self) -> Path:
        """The store directory of this brand and environment."""
        return self.home / self.environment / self.brand


def load_projects(
    config: Path | str = "idr.yaml", *, environment: str = DEFAULT_ENVIRONMENT, overrides: Iterable[str] = ()
) -> dict[str, Project]:
    """Load `config` and return a Project for each brand.

    Later layers take precedence: the top level, `brands`, `environments`, then the `KEY=VALUE` `overrides`.
    Raises IdrError if the file is invalid or `environment` is unknown.
    """
    config, overrides = Path(config).absolute(), tuple(overrides)
    shared = read_yaml(config)
    brands = _pop_layers(shared, "brands") or {DEFAULT_BRAND: {}}
    environments = dict.fromkeys(("dev", DEFAULT_ENVIRONMENT)) | _pop_layers(shared, "environments")
    if environment not in environments:
        raise IdrError(f"No environment is named {environment!r}. Choose from: {', '.join(environments)}.")
    final_layers = [environments[environment], *map(_parse_override, overrides)]
    projects = {}
    for brand, brand_layer in brands.items():
        merged = shared
        for layer in (brand_layer, *final_layers):
            merged = merge_settings(merged, layer or {})
        directory = Project(config, Settings.model_construct(), brand, environment).directory
        merged = add_collector_source(merged, hooks.read_collector_region(directory))
        projects[brand] = Project(
            config,
            _validate_document(Settings, merged, config.name),
            brand,
            environment,
            tuple(brands),
            overrides,
        )
    return projects


def load_project(
    config: Path | str = "idr.yaml",
    *,
    brand: str | None = None,
    environment: str = DEFAULT_ENVIRONMENT,
    overrides: Iterable[str] = (),
) -> Project:
    """Load the Project of `brand`, which may be omitted if `config` has only one. See `load_projects`."""
    projects = load_projects(config, environment=environment, overrides=overrides)
    if brand is None and len(projects) == 1:
        return next(iter(projects.values()))
    if brand not in projects:
        raise IdrError(f"Choose a brand with --brand: {', '.join(projects)}.")
    return projects[brand]


def _pop_layers(document: dict[str, Any], key: str) -> dict[str, dict[str, Any] | None]:
    """Remove the section `key` from `document` and return its layers by name."""
    return _validate_document(dict[Name, dict[str, Any] | None], document.pop(key, None) or {}, key)


def _parse_override(text: str) -> dict[str, Any]:
    """Convert `a.b=VALUE` to the nested mapping `{"a": {"b": VALUE}}`."""
    key, equals, value_text = text.partition("=")
    if not equals:
        raise IdrError(f"--set takes KEY=VALUE, such as guards.ceiling=80, not {text!r}.")
    try:
        value = parse_yaml(value_text)
    except yaml.YAMLError as error:
        raise IdrError(f"--set {key}: the value is not valid YAML.") from error
    for part in reversed(key.strip().split(".")):
        value = {part: value}
    return value


def merge_settings(base: Mapping[str, Any], layer: Mapping[str, Any]) -> dict[str, Any]:
    """Return `base` overlaid with `layer`. Mappings merge recursively; all other values are replaced."""
    merged = dict(base)
    for key, value in layer.items():
        nested = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = merge_settings(base[key], value) if nested else value
    return merged


def _validate_document(model: Any, document: Any, location: str) -> Any:
    """Validate `document` against `model`. Raises IdrError that names `location` and each invalid key."""
    try:
        return TypeAdapter(model).validate_python(document)
    except ValidationError as error:
        details = "\n".join(
            dict.fromkeys(f"  {_format_validation_error(detail)}" for detail in error.errors())
        )
        raise IdrError(f"{location} has a wrong setting:\n{details}") from None


def _format_validation_error(error: Mapping[str, Any]) -> str:
    """Format one pydantic error as `key: message`, without the input value, which may be a secret."""
    key = ".".join(str(part) for part in error["loc"] if part not in ("str", "list[str]", "[key]"))
    message = error["msg"].removeprefix("Value error, ")
    if error["loc"][-1:] in (("str",), ("list[str]",)):
        message = "must be a column's name, or a list of them"
    if error["input"] is None:
        message = "has no value; give it one, or remove the line"
    if error["type"] == "string_pattern_mismatch" and error["ctx"]["pattern"] == NAME_PATTERN:
        message = "a name may have only letters, digits, `_`, `-` and `.`"
    if error["type"] == "extra_forbidden":
        schema = Settings.model_json_schema()
        known = {name for part in (schema, *schema["$defs"].values()) for name in part.get("properties", ())}
        suggestions = difflib.get_close_matches(str(error["loc"][-1]), known - {error["loc"][-1]}, n=1)
        message = "no such setting" + (f"; did you mean `{suggestions[0]}`?" if suggestions else "")
    return f"{key}: {message}" if key else message
