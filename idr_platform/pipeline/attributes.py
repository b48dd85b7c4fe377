"""Derives a snapshot's property and trait definitions from the settings."""

from dataclasses import replace

from idr_platform.settings import Settings
from idr_platform.store.attributes import NO_ATTRIBUTES, Attributes, EventSchema


def build_attributes(settings: Settings, fingerprint: str) -> Attributes:
    """Return the definitions of `settings`. Raises IdrError, with its name, if a trait is invalid."""
    if not settings.has_attributes:
        return NO_ATTRIBUTES
    schemas = {
        name: EventSchema(
            {key: each.type for key, each in source.typed_properties.items()}, source.line_items
        )
        for name, source in settings.sources.items()
    }
    attributes = Attributes(fingerprint, schemas)
    if not settings.traits:
        return attributes
    # Imported here because it imports DuckDB.
    from idr_platform.pipeline.trait_compiler import compile_traits

    return replace(attributes, traits=compile_traits(settings, attributes))
