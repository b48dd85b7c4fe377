"""Imports the libraries of the `semantic` extra, with their telemetry disabled."""

import os

from idr_platform.errors import IdrError

# Both libraries read these variables once, at import.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

try:
    import faiss
    import huggingface_hub
    import onnxruntime
    import tokenizers
except ImportError as error:
    raise IdrError(
        f"matching.semantic needs an extra, and {error.name} is missing. "
        "Run `pip install 'idr-platform[semantic]'`, or in a checkout `pip install -e '.[semantic]'`."
    ) from None

onnxruntime.disable_telemetry_events()

__all__ = ["faiss", "huggingface_hub", "onnxruntime", "tokenizers"]
