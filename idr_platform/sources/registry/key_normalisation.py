"""Normalise entity ids, mapping keys, domains and senders."""

import re
import uuid
from urllib.parse import urlsplit

import polars as pl

from idr_platform.core.normalise.identifiers import normalise_identifier
from idr_platform.core.normalise.series import map_values
from idr_platform.errors import IdrError
from idr_platform.settings.server import Registry

_ID_BODIES = {"uuid": r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", "hex": r"[0-9a-f]{32}"}

# Anyone can have an address at these, so none of them identifies an entity.
_MAILBOX_PROVIDER = re.compile(
    r"(gmail|googlemail|outlook|hotmail|live|msn|yahoo|ymail|aol|icloud|me|mac|gmx|protonmail|fastmail|mail)"
    r"\.(com|net|(com?\.)?[a-z]{2})|(proton|pm)\.me|(comcast|att|verizon|sbcglobal)\.net"
)


def generate_entity_id(settings: Registry) -> str:
    """Return a random id in the configured format, indistinguishable from a trusted source's id."""
    random_id = uuid.uuid4()
    return settings.id_prefix + (random_id.hex if settings.id_format == "hex" else str(random_id))


def parse_entity_id(text: str, settings: Registry) -> str | None:
    """Return the normalised id, or None if `text` is not in the configured format."""
    pattern = f"{re.escape(settings.id_prefix)}({_ID_BODIES[settings.id_format]})"
    match = re.fullmatch(pattern, text.strip(), re.IGNORECASE | re.ASCII)
    return settings.id_prefix + match[1].lower() if match else None


def parse_domain(text: str) -> str | None:
    """Return the host of a URL, an email address or a bare domain, without `www`. None if it is invalid."""
    text = text.strip().rstrip(">")
    if "/" not in text:
        text = text.rpartition("@")[2]
    try:
        host = (
            urlsplit(text if re.match(r"(?i)([a-z][a-z0-9+.-]*:)?//", text) else f"//{text}").hostname or ""
        )
        host = host.rstrip(".").removeprefix("www.").encode("idna").decode()
    except ValueError:
        return None
    return host if re.fullmatch(r"[\w-]+(\.[\w-]+)+", host) else None


def check_domain_is_exclusive(text: str) -> None:
    """Raise IdrError if `text` is a mailbox provider, or only one page or address at a domain.

    Mapping such a domain would give one entity the records of everyone else who uses it.
    """
    domain = parse_domain(text)
    if domain and _MAILBOX_PROVIDER.fullmatch(domain):
        raise IdrError(f"Anyone can have an address at {domain}, so it cannot stand for one entity.")
    if domain and re.search(r"@|[^:/]/+[^/?#\s]", text.strip().removeprefix("@")):
        raise IdrError(
            f"That is one page or address at {domain}, which other entities may also use. "
            f"If the whole domain is meant, write {domain}."
        )


def list_parent_domains(domain: str) -> list[str]:
    """Return `domain` and its parents below the top level: `a.b.com`, then `b.com`."""
    labels = domain.split(".")
    return [".".join(labels[start:]) for start in range(len(labels) - 1)]


def normalise_senders(values: pl.Series) -> pl.Series:
    return normalise_identifier("email", values, "")


def normalise_keys(by: str, values: pl.Series) -> pl.Series:
    """Normalise `values`, one part of the keys of a look-up of the kind `by`. Invalid values become null."""
    if by == "domain":
        return map_values(values, parse_domain)
    # Like a device id, a vendor's id is case-insensitive only if it is a UUID.
    ids = normalise_identifier("device_id", values, "")
    return ids.str.to_lowercase() if by == "slug" else ids
