"""Options that all commands share."""

import functools
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from idr_platform.core.formatting import convert_to_utc
from idr_platform.settings import load_project, load_projects
from idr_platform.settings.project import DEFAULT_ENVIRONMENT

type Command = Callable[..., Any]

config_option = click.option(
    "--config",
    type=click.Path(dir_okay=False, path_type=Path),
    default="idr.yaml",
    envvar="IDR_CONFIG",
    help="The settings file.  [default: idr.yaml]",
)
environment_option = click.option(
    "--env",
    "environment",
    default=DEFAULT_ENVIRONMENT,
    envvar="IDR_ENV",
    help="The environment, each with its own store.  [default: prod]",
)
brand_option = click.option("--brand", envvar="IDR_BRAND", help="The brand, when there are several.")
set_option = click.option(
    "--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Override a setting for this command."
)


def _parse_time(context: click.Context, parameter: click.Parameter, text: str | None) -> datetime | None:
    try:
        return None if text is None else convert_to_utc(datetime.fromisoformat(text))
    except ValueError:
        raise click.BadParameter(
            "write an ISO 8601 date or time, such as 2027-01-31 or 2027-01-31T09:30Z"
        ) from None


as_of_option = click.option(
    "--as-of",
    metavar="TIME",
    callback=_parse_time,
    help="Use only what runs had read by this ISO 8601 time. UTC, unless it has an offset.",
)


def with_project(command: Command) -> Command:
    """Decorate `command` to receive the selected Project as its first argument, with any --set applied."""

    @config_option
    @brand_option
    @environment_option
    @functools.wraps(command)
    def call_with_project(config: Path, brand: str | None, environment: str, **options: Any) -> Any:
        overrides = options.pop("overrides", ())
        return command(
            load_project(config, brand=brand, environment=environment, overrides=overrides), **options
        )

    return call_with_project


def with_projects(command: Command) -> Command:
    """Decorate `command` to receive a list of Projects: the one that --brand names, or else all."""

    @config_option
    @brand_option
    @environment_option
    @functools.wraps(command)
    def call_with_projects(config: Path, brand: str | None, environment: str, **options: Any) -> Any:
        load_options = {"environment": environment, "overrides": options.pop("overrides", ())}
        if brand:
            return command([load_project(config, brand=brand, **load_options)], **options)
        return command(list(load_projects(config, **load_options).values()), **options)

    return call_with_projects
