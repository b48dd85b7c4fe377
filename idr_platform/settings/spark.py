"""The Spark cluster that executes full runs with `engine: spark`."""

from pydantic import Field

from idr_platform.settings.section import Section


class Spark(Section):
    master: str | None = Field(
        None, description="The master URL, such as `spark://host:7077` or `yarn`. Default: this machine."
    )
    config: dict[str, str] = Field({}, description="Spark properties, such as `spark.executor.memory`.")
