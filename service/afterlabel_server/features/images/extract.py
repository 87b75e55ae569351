"""Image files to vectors. Everything here blocks, and may be called from many threads."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from afterlabel_server.features.images import color, embedding, gradients, haar, templates, texture, words
from afterlabel_server.features.images.decode import decode
from afterlabel_server.features.images.picture import THUMBNAIL_SIDE, Picture, Plane
from afterlabel_server.features.images.spec import Descriptor, Embedding, ImageSpec, Words
from afterlabel_server.features.images.vocabulary import build_vocabulary, load_vocabulary
from afterlabel_server.features.vectors import Array
from afterlabel_server.problems import Problem

__all__ = ["Extracted", "build_vocabulary", "extract", "load_vocabulary", "pin"]

_DESCRIBE: dict[str, Callable[[Picture, Any], Plane]] = {
    "intensity": templates.intensity,
    "gradient": templates.gradient,
    "color": color.color,
    "texture": texture.texture,
    "edges": gradients.edges,
    "hog": gradients.hog,
    "haar": haar.haar,
    "embedding": embedding.embed,
}


class Extracted(NamedTuple):
    vector: Array
    thumbnail: bytes


def extract(
    images: Sequence[bytes], spec: ImageSpec, vocabulary: bytes | None, thumbnails: bool
) -> list[Extracted | Problem]:
    """An image's own fault is returned in its place. A fault of the vocabulary or the network is raised."""
    parts = list(zip(spec.descriptors, load_vocabulary(vocabulary, spec), strict=True))
    side = max(THUMBNAIL_SIDE, *(each.side for each in spec.descriptors))

    def one(data: bytes) -> Extracted | Problem:
        try:
            picture = decode(data, side)
        except Problem as problem:
            # A new one, since the traceback would keep the pixels alive.
            return Problem(problem.code, problem.detail)
        values = [each.weight * _describe(picture, each, centres) for each, centres in parts]
        return Extracted(np.concatenate(values, dtype=np.float32), picture.thumbnail() if thumbnails else b"")

    return [one(data) for data in images]


def pin(spec: ImageSpec) -> ImageSpec:
    """The spec with each pretrained network fixed to one revision, and checked to run."""
    pinned = [embedding.pin(each) if isinstance(each, Embedding) else each for each in spec.descriptors]
    return spec.model_copy(update={"descriptors": pinned})


def _describe(picture: Picture, params: Descriptor, centres: Plane) -> Plane:
    if isinstance(params, Words):
        return words.words(picture, params, centres)
    return _DESCRIBE[params.type](picture, params)
