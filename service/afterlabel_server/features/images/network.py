"""Runs a Hugging Face vision model. Only this module imports the `embeddings` extra."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image, ImageOps

from afterlabel_server.features.images.picture import Plane
from afterlabel_server.features.images.spec import EMBEDDING_DIM


def quickest_precision() -> str:
    """Without instructions for it, bfloat16 is slower than float32."""
    return "bfloat16" if torch.cpu._is_avx512_bf16_supported() else "float32"


class Network:
    def __init__(self, folder: Path, size: int | None, precision: str) -> None:
        preparation = json.loads((folder / "preprocessor_config.json").read_text())
        self._side = size or _own_side(preparation)
        self._mean = np.array(preparation.get("image_mean", 0), np.float32) * 255
        self._spread = np.array(preparation.get("image_std", 1), np.float32) * 255
        self._dtype = torch.bfloat16 if precision == "bfloat16" else torch.float32
        self._model = _load(folder, self._dtype)
        trial = self.embed(Image.new("RGB", (8, 8)))
        if len(trial) > EMBEDDING_DIM or not np.isfinite(trial).all():
            raise ValueError(f"its output is not a finite vector of up to {EMBEDDING_DIM:,} values")

    def embed(self, image: Image.Image) -> Plane:
        """One image on one thread: a batch or a team of threads would change how sums are rounded."""
        torch.set_num_threads(1)
        square = ImageOps.fit(image, (self._side, self._side), Image.Resampling.BICUBIC).convert("RGB")
        pixels = (np.asarray(square, np.float32) - self._mean) / self._spread
        with torch.inference_mode():
            output = self._model(pixel_values=torch.from_numpy(pixels).permute(2, 0, 1)[None].to(self._dtype))
        pooled = output.get("pooler_output")
        values: Plane = (output.last_hidden_state[:, 0] if pooled is None else pooled).float().numpy()
        return values.ravel()


def _own_side(preparation: dict[str, Any]) -> int:
    size = preparation.get("crop_size") or preparation.get("size") or 224
    side = int(min(filter(None, size.values())) if isinstance(size, dict) else size)
    if not 32 <= side <= 512:
        raise ValueError(f"its input has a side of {side}; give a `size` from 32 to 512")
    return side


def _load(folder: Path, dtype: torch.dtype) -> Any:
    transformers.utils.logging.disable_progress_bar()

    def load(attention: str) -> Any:
        # Left to the model's own configuration, the attention could name code to download.
        return transformers.AutoModel.from_pretrained(
            folder,
            dtype=dtype,
            attn_implementation=attention,
            use_safetensors=True,
            trust_remote_code=False,
            local_files_only=True,
            output_loading_info=True,
        )

    try:
        model, report = load("sdpa")
    except ValueError:  # not every architecture has it
        model, report = load("eager")
    # Missing weights are filled in at random, differently on each load.
    missing = sorted(report["missing_keys"])
    if unknown := [name for name in missing if not name.startswith("pooler.")]:
        raise ValueError(f"its files lack the weights {unknown[0]}")
    if missing:
        model.pooler = None
    return getattr(model, "vision_model", model).eval()
