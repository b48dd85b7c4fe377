"""`idr serve`."""

import ipaddress
import socket

import click
import uvicorn

from idr_platform.cli.options import with_projects
from idr_platform.errors import IdrError
from idr_platform.settings import Project
from idr_platform.web.app import create_app
from idr_platform.web.site import Site
from idr_platform.web.tokens import validate_public_token
from idr_platform.web.webhook_routes import read_secret


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 for any.")
@with_projects
def serve(projects: list[Project], host: str, port: int) -> None:
    """Start the explorer, the profile API and the event collector."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    address = _resolve_host(host, family)
    is_public = not ipaddress.ip_address(address).is_loopback
    if is_public:
        validate_public_token()
    app = create_app(projects)
    with _open_listener(address, port, family) as listener:
        url_host = f"[{address}]" if family == socket.AF_INET6 else address
        url = f"http://{url_host}:{listener.getsockname()[1]}"
        click.echo(f"Listening on {url}: the explorer is there, and the API docs are at {url}/docs", err=True)
        if is_public:
            click.echo("Other machines can reach this address. Put a TLS proxy in front of it.", err=True)
        app.state.site.tokens.create_initial_token()
        _print_credential_status(app.state.site)
        # The access log is off because a look-up's path contains an email address or a phone number.
        config = uvicorn.Config(app, access_log=False, log_level="warning", server_header=False, ws="none")
        uvicorn.Server(config).run([listener])


def _resolve_host(host: str, family: socket.AddressFamily) -> str:
    """Return the IP address to bind for `host`. An empty `host` gives the wildcard address."""
    try:
        return str(socket.getaddrinfo(host or None, 0, family, flags=socket.AI_PASSIVE)[0][4][0])
    except OSError as error:
        raise IdrError(f"Cannot resolve --host {host}: {error.strerror}.") from None


def _open_listener(address: str, port: int, family: socket.AddressFamily) -> socket.socket:
    try:
        return socket.create_server((address, port), family=family)
    except OSError as error:
        raise IdrError(f"Cannot listen: {error.strerror}. Choose another --host or --port.") from None


def _print_credential_status(site: Site) -> None:
    """Print where the admin token is, and which collectors and webhooks have their secrets."""
    if site.tokens.initial_token_path.exists():
        click.echo(f"The admin token is in {site.tokens.initial_token_path}", err=True)
    for brand, variable in site.write_key_variables.items():
        subject = f"The collector of {brand}" if len(site.write_key_variables) > 1 else "The collector"
        status = "takes events with the key in" if site.has_write_key(brand) else "is off until you set"
        click.echo(f"{subject} {status} {variable}.", err=True)
    for project in site.projects.values():
        for source, webhook in project.settings.server.webhooks.items():
            try:
                read_secret(webhook)
            except IdrError as error:
                click.echo(f"The webhook of `{source}` is off. {error}", err=True)
