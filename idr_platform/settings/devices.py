"""Settings for attaching anonymous devices to profiles."""

from pydantic import Field

from idr_platform.settings.section import Section


class Devices(Section):
    """Attributes an anonymous browser or device to a person, by IP address, user agent and timing."""

    enabled: bool = Field(False, description="If true, every run is a full run.")
    threshold: float = Field(
        0.8, gt=0.5, le=1, description="The minimum probability at which a device is attached."
    )
    window_days: int = Field(
        30, ge=1, le=3650, description="The maximum time between two visits that count as evidence."
    )
    max_people: int = Field(6, ge=1, le=100, description="A network with more known people is ignored.")
    max_visitors: int = Field(20, ge=1, description="A network with more anonymous visitors is ignored.")
