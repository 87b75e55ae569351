"""Pretrained embeddings: which files a spec means, and the networks that are loaded."""

import hashlib
import re
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING

from afterlabel_server.features.images.picture import Picture, Plane, unit
from afterlabel_server.features.images.spec import Embedding
from afterlabel_server.problems import Problem

if TYPE_CHECKING:
    from afterlabel_server.features.images.network import Network

# No code and no pickles: nothing else is downloaded, or counts towards a folder's digest.
FILES = ["config.json", "preprocessor_config.json", "model*.safetensors", "model.safetensors.index.json"]

_loading = Lock()


def embed(picture: Picture, params: Embedding) -> Plane:
    return unit(_network(params).embed(picture.image))


def pin(params: Embedding) -> Embedding:
    _require_extra()
    from afterlabel_server.features.images.network import quickest_precision

    try:
        _, revision = _locate(params.model, params.revision)
    except Exception as error:
        raise _unusable(params, error) from None
    precision = quickest_precision() if params.precision == "auto" else params.precision
    pinned = params.model_copy(update={"revision": revision, "precision": precision})
    _network(pinned)
    return pinned


def _network(params: Embedding) -> "Network":
    with _loading:
        try:
            return _load(params.model, params.revision, params.size, params.precision)
        except Problem:
            raise
        except Exception as error:  # the hub, transformers and torch share no base class
            raise _unusable(params, error) from None


@lru_cache(8)
def _load(model: str, revision: str | None, size: int | None, precision: str) -> "Network":
    _require_extra()
    from afterlabel_server.features.images.network import Network

    return Network(_locate(model, revision)[0], size, precision)


def _require_extra() -> None:
    if not all(find_spec(name) for name in ("torch", "transformers")):
        remedy = "on the server, run: pip install 'afterlabel[embeddings]'"
        raise Problem("invalid_request", f"pretrained embeddings need an extra; {remedy}")


def _unusable(params: Embedding, error: Exception) -> Problem:
    cause = " ".join(str(error).split())[:400]
    return Problem("invalid_request", f"the embedding model {params.model!r} cannot be used: {cause}")


def _locate(model: str, revision: str | None) -> tuple[Path, str]:
    """The folder that holds the files, and the revision that they are."""
    if Path(model).is_absolute():
        digest = _digest(Path(model))
        if revision not in (None, digest):
            raise ValueError(f"its files are {digest}, not {revision}; put the original files back")
        return Path(model), digest
    if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", model):
        raise ValueError("give a name such as 'facebook/dinov2-small', or the absolute path of a folder")
    from huggingface_hub import snapshot_download

    folder = Path(snapshot_download(model, revision=revision, allow_patterns=FILES))
    return folder, folder.name


def _digest(folder: Path) -> str:
    if not folder.is_dir():
        raise ValueError("the server has no such folder")
    whole = hashlib.sha256()
    for path in sorted(path for pattern in FILES for path in folder.glob(pattern)):
        with path.open("rb") as file:
            whole.update(path.name.encode() + hashlib.file_digest(file, "sha256").digest())
    return f"sha256:{whole.hexdigest()}"
