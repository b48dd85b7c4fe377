"""Parses and validates database URIs. A URI in `idr.yaml` must not contain a password."""

from typing import Annotated
from urllib.parse import parse_qsl, urlencode, urlsplit

from pydantic import AfterValidator

# The ADBC driver name for each URI scheme.
DRIVERS = {
    "postgresql": "postgresql",
    "postgres": "postgresql",
    "snowflake": "snowflake",
    "bigquery": "bigquery",
}
PASSWORD_VARIABLE = "IDR_DATABASE_PASSWORD"


def is_uri(text: str) -> bool:
    return "://" in text


def split_password(uri: str) -> tuple[str, str | None]:
    """Return `uri` without its password, and the percent-encoded password, or None if it has none."""
    parts = urlsplit(uri)
    user_info, separator, host = parts.netloc.rpartition("@")
    user, _, password = user_info.partition(":")
    options = parse_qsl(parts.query, keep_blank_values=True)
    query = parts.query
    if "password" in dict(options):
        password = urlencode({"": dict(options)["password"]})[1:].replace("+", "%20")
        query = "&".join(option for option in query.split("&") if not option.startswith("password="))
    return f"{parts.scheme}://{user}{separator}{host}{parts.path}{'?' * bool(query)}{query}", password or None


def validate_uri(uri: str) -> str:
    """Return `uri`, or raise ValueError. The message never quotes `uri`, which may contain a secret."""
    try:
        parts = urlsplit(uri)
    except ValueError:
        raise ValueError("is not a valid URI") from None
    if not is_uri(uri) or parts.scheme not in DRIVERS:
        raise ValueError("must start with postgresql://, snowflake:// or bigquery://")
    if "@" in parts.path + parts.fragment or (":" in parts.netloc and "@" in parts.query.partition("=")[0]):
        raise ValueError("has a `/`, `?` or `#` before its `@`; put the password in an environment variable")
    if split_password(uri)[1]:
        raise ValueError("must not contain a password; set `password_env` to the variable that holds it")
    return uri


Uri = Annotated[str, AfterValidator(validate_uri)]
