"""The Jinja environment and its filters. All output is escaped unless a filter returns Markup."""

from datetime import datetime
from difflib import SequenceMatcher
from typing import Any

from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from idr_platform.core.formatting import format_count
from idr_platform.core.link_outcomes import LinkClass
from idr_platform.settings.rules import is_order_type
from idr_platform.store.token_file import Role
from idr_platform.web.explorer import labels

MAX_DIFF_LENGTH = 200
MIN_DIFF_SIMILARITY = 0.7


def format_display_name(profile: dict[str, Any]) -> str:
    """Return the full name in `profile`, falling back to its organisation and then its email."""
    name = " ".join(filter(None, (profile.get("first_name"), profile.get("last_name"))))
    return name or profile.get("organisation") or profile.get("email") or "No name known"


def format_time(time: datetime | str | None) -> str:
    """Format a datetime or ISO 8601 string with non-breaking spaces. None gives an empty string."""
    time = datetime.fromisoformat(time) if isinstance(time, str) else time
    return f"{time.day} {time:%b %Y, %H:%M}".replace(" ", "\N{NO-BREAK SPACE}") if time else ""


def format_probability(probability: float) -> str:
    """Format `probability` as a percentage that is never rounded to 100% or 0%."""
    if probability > 0.999:
        return ">99.9%"
    return "<0.1%" if probability < 0.001 else f"{probability:.1%}"


def format_value(value: object) -> str:
    """Format a scalar, list or dict as one line of text."""
    if isinstance(value, dict):
        return "; ".join(f"{key}: {item}" for key, item in value.items())
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)


def render_code_spans(message: str) -> Markup:
    """Escape `message` and wrap each span between backticks in a `code` element."""
    return Markup().join(
        Markup("<code>{}</code>").format(span) if index % 2 else span
        for index, span in enumerate(message.split("`"))
    )


def highlight_differences(value: str, other: str) -> Markup:
    """Wrap the characters of `value` that differ from `other` in `mark` elements, ignoring case.

    All of `value` is highlighted if it exceeds MAX_DIFF_LENGTH or is less than MIN_DIFF_SIMILARITY similar.
    """
    compared = value.lower()[:MAX_DIFF_LENGTH]
    matcher = SequenceMatcher(None, compared, other.lower()[:MAX_DIFF_LENGTH])
    if len(compared) != len(value) or matcher.ratio() < MIN_DIFF_SIMILARITY:
        return Markup("<mark>{}</mark>").format(value)
    return Markup().join(
        value[start:end] if tag == "equal" else Markup("<mark>{}</mark>").format(value[start:end])
        for tag, start, end, _, _ in matcher.get_opcodes()
        if start < end
    )


TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
TEMPLATES.globals |= {"labels": labels, "LinkClass": LinkClass, "Role": Role}
TEMPLATES.tests["order_type"] = is_order_type
TEMPLATES.filters |= {
    "format_count": format_count,
    "format_display_name": format_display_name,
    "format_money": "{:,.2f}".format,
    "format_number": "{:,}".format,
    "format_probability": format_probability,
    "format_time": format_time,
    "format_value": format_value,
    "get_label": labels.get_label,
    "highlight_differences": highlight_differences,
    "render_code_spans": render_code_spans,
}


def render_template(template: str, status: int = 200, **variables: Any) -> HTMLResponse:
    """Render `template` to a response. The variable `context` defaults to None, as for a signed-out user."""
    html = TEMPLATES.get_template(template).render({"context": None} | variables)
    # A quarantined payload may contain a lone surrogate.
    return HTMLResponse(html.encode(errors="replace"), status)
