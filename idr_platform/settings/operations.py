"""Settings for unattended operation: automation, the gate and alerts."""

from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from idr_platform.settings.section import EnvironmentVariableName, Name, Section

Cron = Annotated[str, StringConstraints(pattern=r"^[\w*/,#-]+( +[\w*/,#-]+){4}$")]
EmailAddress = Annotated[str, StringConstraints(pattern=r"^[^@\s,<>]+@[^@\s,<>]+$")]


class Automation(Section):
    """The sensors and schedules of the Dagster daemon. Schedules are read when the code location loads."""

    sensor: bool = Field(True, description="Start a run when there is new data, a decision or a setting.")
    settle_seconds: float = Field(
        10, ge=0, description="The daemon reads a file only after it has been unmodified for this long."
    )
    database_seconds: float = Field(
        300,
        ge=0,
        description="The interval at which the sensor queries database sources for changes.",
    )
    schedule: Cron | None = Field(
        "0 * * * *",
        description="When to run pending work, even with the sensor off: a cron expression in UTC.",
    )
    verify_schedule: Cron | None = Field(
        "30 3 * * 0", description="When to verify the checksums, and that the profiles equal a rebuild."
    )


class Gate(Section):
    """The limits at which a run is held. Half of a limit gives a warning."""

    enabled: bool = Field(True, description="If false, a check can warn but never holds a run.")
    history_days: int = Field(
        90, ge=1, description="The maximum age of the runs that a run is compared with."
    )
    min_affected: int = Field(
        100, ge=1, description="A limit on a fraction applies only from this many profiles or rows."
    )
    min_size: int = Field(25, ge=1, description="A profile up to this size is never too large.")
    size_factor: float = Field(
        3, gt=1, description="The factor by which the largest size, or the 99th percentile, may grow."
    )
    size_distance: float = Field(
        0.5, gt=0, description="How far the size distribution may move, in doublings, beyond data growth."
    )
    profile_loss: float = Field(
        0.15, gt=0, description="The fraction of profiles that may disappear without their revenue."
    )
    id_churn: float = Field(
        0.25, gt=0, description="The fraction of ids that one run may merge, split or empty."
    )
    ceiling_refusals: float = Field(
        0.02, gt=0, description="The maximum new refusals at the ceiling, as a fraction of profiles."
    )
    quarantine_rate: float = Field(
        0.25, gt=0, description="How far the quarantined fraction of new rows may exceed the earlier one."
    )
    fresh_hours: dict[Name, Annotated[float, Field(gt=0)]] = Field(
        {}, description="The maximum hours without new rows, by source. Default: learned from its history."
    )


class Slack(Section):
    url_env: EnvironmentVariableName = Field(
        "IDR_SLACK_URL", description="The environment variable with the incoming webhook's URL."
    )


class Webhook(Section):
    url: str = Field(pattern=r"^https?://\S+$", description="Receives each alert as signed JSON.")
    secret_env: EnvironmentVariableName = Field(
        "IDR_ALERT_SECRET", description="The environment variable with the `whsec_` secret."
    )


class Email(Section):
    host: str = Field(description="The SMTP server.")
    port: int = Field(587, ge=1, le=65535, description="The SMTP port.")
    security: Literal["starttls", "tls", "none"] = Field(
        "starttls", description="How the connection is encrypted. With `none`, no password is sent."
    )
    sender: EmailAddress = Field(description="The sender address.")
    to: list[EmailAddress] = Field(min_length=1, description="The recipient addresses.")
    user: str | None = Field(None, description="The user name, if the server requires one.")
    password_env: EnvironmentVariableName = Field(
        "IDR_SMTP_PASSWORD", description="The environment variable with the password."
    )


class Alerts(Section):
    """Alert channels. Each configured channel receives each incident once."""

    slack: Slack | None = Field(None, description="A Slack incoming webhook; `{}` uses the defaults.")
    webhook: Webhook | None = Field(None, description="A webhook that receives signed JSON.")
    email: Email | None = Field(None, description="Email, through your SMTP server.")
    warnings: bool = Field(True, description="Also send the check results that do not hold a run.")

    @property
    def channels(self) -> list[str]:
        return [name for name in ("slack", "webhook", "email") if getattr(self, name)]
