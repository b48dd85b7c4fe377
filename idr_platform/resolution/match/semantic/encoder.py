"""Embeds text with a local sentence-embedding model."""

from pathlib import Path

import numpy as np
import numpy.typing as npt
import polars as pl

from idr_platform.errors import IdrError
from idr_platform.resolution.match.semantic.libraries import huggingface_hub, onnxruntime, tokenizers
from idr_platform.settings.semantic import Semantic

type Vectors = npt.NDArray[np.float32]

MAX_TOKEN_COUNT = 64
BATCH_SIZE = 32


def resolve_model_file(name: str, settings: Semantic, project_root: Path) -> str:
    """Return the local path of the model file `name`, downloading it only if it is not cached."""
    if settings.folder is not None:
        path = project_root / Path(settings.folder).expanduser() / name
        if not path.is_file():
            raise IdrError(f"matching.semantic.folder: {path} does not exist.")
        return str(path)
    try:
        cached = huggingface_hub.try_to_load_from_cache(settings.model, name)
        return cached if isinstance(cached, str) else huggingface_hub.hf_hub_download(settings.model, name)
    except (OSError, ValueError) as error:
        raise IdrError(
            f"matching.semantic.model: cannot download {name} of {settings.model} ({type(error).__name__}). "
            "Check the name and the network, or set `matching.semantic.folder` to a directory with the model."
        ) from None


class Encoder:
    """A tokenizer and an ONNX model that runs on the CPU."""

    def __init__(self, settings: Semantic, project_root: Path) -> None:
        tokenizer_path = resolve_model_file("tokenizer.json", settings, project_root)
        model_path = resolve_model_file(settings.file, settings, project_root)
        try:
            self._tokenizer = tokenizers.Tokenizer.from_file(tokenizer_path).compile()
            self._session = onnxruntime.InferenceSession(model_path, providers=["CPUExecutionProvider"])
        except Exception as error:  # neither library has a specific exception class for an invalid file
            raise IdrError(f"matching.semantic: the model cannot be loaded: {error}") from None

    def encode(self, texts: pl.Series) -> Vectors:
        """Return one unit vector per text: the normalised mean of its token vectors."""
        encodings = self._tokenizer.encode_batch(
            texts.to_list(), padding=None, truncation=tokenizers.Truncation(MAX_TOKEN_COUNT)
        )
        tokens = pl.Series("tokens", [encoding.ids for encoding in encodings]).to_frame().with_row_index()
        row_indices, vectors = [], []
        # Batches of equal length need no padding, which would cost as much as real tokens.
        for (length,), rows in tokens.group_by(pl.col("tokens").list.len()):
            token_ids = rows["tokens"].list.to_array(length).to_numpy()
            for start in range(0, len(token_ids), BATCH_SIZE):
                vectors.append(self._embed_batch(token_ids[start : start + BATCH_SIZE]))
            row_indices.append(rows["index"].to_numpy())
        return np.concatenate(vectors)[np.argsort(np.concatenate(row_indices))]

    def _embed_batch(self, token_ids: npt.NDArray[np.int64]) -> Vectors:
        inputs = {
            "input_ids": token_ids,
            "attention_mask": np.ones_like(token_ids),
            "token_type_ids": np.zeros_like(token_ids),
        }
        required_inputs = {node.name: inputs[node.name] for node in self._session.get_inputs()}
        means = self._session.run(None, required_inputs)[0].mean(axis=1)
        return means / np.linalg.norm(means, axis=1, keepdims=True)
