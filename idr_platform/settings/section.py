"""The base model and the shared field types of `idr.yaml`."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, StringConstraints

# A name is safe as a directory name, a column suffix and the first part of `source/record_id`.
NAME_PATTERN = r"^\w[\w.-]*$"
Name = Annotated[str, StringConstraints(pattern=NAME_PATTERN, max_length=100)]
# Upper case only, so that a secret pasted by mistake is rejected and never echoed.
EnvironmentVariableName = Annotated[str, StringConstraints(pattern=r"^[A-Z_][A-Z0-9_]*$")]


class Section(BaseModel):
    """A section of `idr.yaml`. It is immutable and rejects unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, defer_build=True)
