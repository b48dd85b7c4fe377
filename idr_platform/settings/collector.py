"""Adds the implicit `collector` source, which a brand has once a server has been given its write key."""

from typing import Any

from idr_platform.settings.server import COLLECTOR_SOURCE


def add_collector_source(document: dict[str, Any], region: str | None) -> dict[str, Any]:
    """Return a brand's settings `document` with the collector's defaults. Declared keys take precedence.

    `region` is the collector's stored region, or None if the collector has never been enabled. Malformed
    sections are returned unchanged, for validation to report.
    """
    sources = document.get("sources") or {}
    if not isinstance(sources, dict) or (region is None and COLLECTOR_SOURCE not in sources):
        return document
    declared = sources.get(COLLECTOR_SOURCE) or {}
    if not isinstance(declared, dict) or (region is None and "path" in declared):
        return document
    collector = {"format": "segment", "region": region} | declared
    return document | {"sources": sources | {COLLECTOR_SOURCE: collector}}
