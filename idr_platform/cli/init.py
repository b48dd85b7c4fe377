"""The `idr init` command."""

import stat
import sys
import tempfile
from pathlib import Path

import click

from idr_platform.cli.consent_prompts import prompt_for_consent
from idr_platform.cli.options import config_option
from idr_platform.core.atomic_files import write_atomically
from idr_platform.core.object_storage import is_object_url
from idr_platform.errors import IdrError
from idr_platform.settings import load_projects
from idr_platform.settings.database import is_uri
from idr_platform.settings.yaml_text import read_settings_text
from idr_platform.sources.inference.project import add_sources_to_config, infer_sources
from idr_platform.sources.inference.report import format_report

NEW_CONFIG_MODE = 0o644


@click.command()
@config_option
@click.option("--add", is_flag=True, help="Add sources to the settings file, keeping what is in it.")
@click.option(
    "--table", "tables", multiple=True, help="Map only this table of the database. Can be repeated."
)
@click.argument("paths", nargs=-1, required=True, type=click.Path(), metavar="PATH_OR_URI...")
def init(config: Path, add: bool, tables: tuple[str, ...], paths: tuple[str, ...]) -> None:
    """Profile files, directories or a database's tables, one source each, and write idr.yaml.

    A path may be an s3://, gs:// or az:// URL.
    A database is named as in postgresql://user@host/name, with its password in IDR_DATABASE_PASSWORD.
    """
    if tables and not any(is_uri(path) and not is_object_url(path) for path in paths):
        raise IdrError("--table chooses among the tables of a database, and no URI was given.")
    if config.exists() and not add:
        raise IdrError(f"{config} exists. Add to it with `idr init --add`, or delete it to start again.")
    projects = load_projects(config).values() if config.exists() else []
    existing = {name: source for project in projects for name, source in project.settings.sources.items()}
    inferred_sources = infer_sources(config.absolute().parent, paths, existing, tables)
    if not inferred_sources:
        click.echo(f"{config} already reads all of these.")
        return
    if sys.stdin.isatty() and sys.stdout.isatty():
        for inferred in inferred_sources:
            prompt_for_consent(inferred)
    text = add_sources_to_config(read_settings_text(config) if config.exists() else "", inferred_sources)
    _write_config(config, text)
    for inferred in inferred_sources:
        click.echo(format_report(inferred) + "\n")
    click.echo(f"Wrote {config}. Check it, then run `idr run`.")


def _write_config(config: Path, text: str) -> None:
    """Validate `text`, then replace `config` with it, keeping the file's permissions."""
    # The copy is in the same directory, because the settings depend on the store next to them.
    with tempfile.NamedTemporaryFile(prefix=f".{config.name}.", dir=config.parent, buffering=0) as copy:
        copy.write(text.encode())
        load_projects(copy.name)
    mode = stat.S_IMODE(config.stat().st_mode) if config.exists() else NEW_CONFIG_MODE
    write_atomically(config, text, mode=mode)
