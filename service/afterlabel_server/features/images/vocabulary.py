"""Clusters visual words. A vocabulary is 128 bytes a word, for each `words` descriptor in turn."""

from collections.abc import Sequence

import numpy as np

from afterlabel_server.features.images.decode import decode
from afterlabel_server.features.images.picture import Plane
from afterlabel_server.features.images.spec import ImageSpec, Words
from afterlabel_server.features.images.words import SIFT_DIM, dense_sift
from afterlabel_server.problems import Problem

PATCHES = 60_000  # the most that are clustered


def build_vocabulary(images: Sequence[bytes], spec: ImageSpec, seed: int) -> bytes:
    if not spec.needs_vocabulary:
        raise Problem("invalid_request", "this model has no `words` descriptor, so it takes no vocabulary")
    if not images:
        raise Problem("invalid_request", "images is empty; a vocabulary needs some images like the model's")
    random = np.random.default_rng(seed % 2**64)
    bags = [each for each in spec.descriptors if isinstance(each, Words)]
    return b"".join(_cluster(_sample(images, bag, random), bag.words, random).tobytes() for bag in bags)


def load_vocabulary(vocabulary: bytes | None, spec: ImageSpec) -> list[Plane]:
    """The words of each descriptor, which for most is none. Any bytes of the right length are valid."""
    counts = [each.words if isinstance(each, Words) else 0 for each in spec.descriptors]
    values = np.frombuffer(vocabulary or b"", np.uint8)
    if len(values) != sum(counts) * SIFT_DIM:
        cause = f"has {len(values):,} bytes" if vocabulary else "is missing"
        remedy = f"this model needs {sum(counts):,} words of {SIFT_DIM} bytes, built from its images"
        raise Problem("invalid_request", f"the vocabulary {cause}; {remedy}")
    return np.split(values.reshape(-1, SIFT_DIM).astype(np.float32), np.cumsum(counts)[:-1])


def _sample(images: Sequence[bytes], params: Words, random: np.random.Generator) -> Plane:
    share = max(1, PATCHES // len(images))
    samples = []
    for number, data in enumerate(images):
        try:
            patches = dense_sift(decode(data, params.side), params).reshape(-1, SIFT_DIM)
        except Problem as problem:
            raise Problem(problem.code, problem.detail.replace("image", f"images[{number}]", 1)) from None
        samples.append(random.permutation(patches)[:share].astype(np.uint8))
    return np.concatenate(samples)


def _cluster(patches: Plane, words: int, random: np.random.Generator) -> Plane:
    from sklearn.cluster import MiniBatchKMeans  # slow to import, and seldom needed

    if (distinct := len({patch.tobytes() for patch in patches})) < words:
        cause = f"these images have {distinct:,} different patches, too few for {words:,} words"
        raise Problem("invalid_request", f"{cause}; send more images, or lower `words`")
    means = MiniBatchKMeans(words, batch_size=4096, max_iter=20, random_state=int(random.integers(2**32)))
    centres: Plane = means.fit(patches.astype(np.float32)).cluster_centers_
    return centres.round().clip(0, 255).astype(np.uint8)
