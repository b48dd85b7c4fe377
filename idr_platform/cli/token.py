"""`idr token`."""

from pathlib import Path

import click

from idr_platform.cli.options import config_option, environment_option
from idr_platform.cli.text import format_table
from idr_platform.errors import IdrError
from idr_platform.settings import load_projects
from idr_platform.store.token_file import Role
from idr_platform.web.tokens import TokenStore


@click.group()
def token() -> None:
    """Create, list and revoke the server's tokens. A running server applies changes immediately."""


@token.command("create")
@click.argument("name")
@click.option("--role", type=click.Choice(Role, case_sensitive=False), default="read", show_default=True)
@click.option(
    "--brand", "brands", multiple=True, envvar="IDR_BRAND", help="Repeat for several. Default: all."
)
@config_option
@environment_option
def create_token(name: str, role: Role, brands: tuple[str, ...], config: Path, environment: str) -> None:
    """Create and print a token. It cannot be shown again. NAME is the author of its decisions."""
    projects = load_projects(config, environment=environment)
    if set(brands) - set(projects):
        raise IdrError(f"Choose brands from: {', '.join(projects)}.")
    click.echo(_open_token_store(config, environment).create_token(name, role, brands))


@token.command("list")
@config_option
@environment_option
def list_tokens(config: Path, environment: str) -> None:
    """List the stored tokens."""
    callers = _open_token_store(config, environment).list_callers()
    rows = [
        (caller.name, caller.role, ", ".join(caller.brands) or "all", caller.created) for caller in callers
    ]
    click.echo(format_table([("name", "role", "brands", "created"), *rows], indent=0))


@token.command("revoke")
@click.argument("name")
@config_option
@environment_option
def revoke_token(name: str, config: Path, environment: str) -> None:
    """Revoke a token and end its explorer sessions."""
    _open_token_store(config, environment).revoke_token(name)
    click.echo(f"Revoked {name}.")


def _open_token_store(config: Path, environment: str) -> TokenStore:
    return TokenStore(next(iter(load_projects(config, environment=environment).values())))
