"""Settings for candidate pairs from an embedding model."""

from pydantic import Field

from idr_platform.settings.section import Section


class Semantic(Section):
    """Needs the extra `semantic`. It proposes pairs to compare; the matching model still scores them."""

    enabled: bool = Field(False, description="If true, every run is a full run.")
    alone: bool = Field(False, description="Compare only the pairs that it proposes, not those of blocking.")
    neighbours: int = Field(
        10, ge=1, le=100, description="The number of nearest records that each record is compared with."
    )
    model: str = Field(
        "Xenova/all-MiniLM-L6-v2", description="A model on the Hugging Face hub, downloaded on first use."
    )
    folder: str | None = Field(
        None, description="Read the model from this directory instead, relative to `idr.yaml`."
    )
    file: str = Field(
        "onnx/model_quantized.onnx", description="The model's ONNX file. `tokenizer.json` is read too."
    )
