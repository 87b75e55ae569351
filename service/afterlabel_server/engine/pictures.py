"""From images to features, in threads of their own so that no other work waits behind them."""

import asyncio
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

from afterlabel_server import limits
from afterlabel_server.engine import edits
from afterlabel_server.engine.edits import Caller, Editing
from afterlabel_server.engine.jobs import Query
from afterlabel_server.engine.lanes import Lanes
from afterlabel_server.features.images.spec import ImageSpec
from afterlabel_server.features.packed import Packed, pack_dense
from afterlabel_server.model.model import Model
from afterlabel_server.model.spec import Spec
from afterlabel_server.problems import Problem

T = TypeVar("T")
_THREADS = min(os.cpu_count() or 1, 4)
_AT_A_TIME = 8


class Picture(NamedTuple):
    data: bytes
    field: str


class Seen(NamedTuple):
    features: Packed
    thumbnail: bytes


def _image_spec(model: Model) -> ImageSpec:
    if model.spec.image is None:
        raise Problem(
            "invalid_request", 'This model takes features, not images. Make one with "image": {} in its spec.'
        )
    return model.spec.image


def _extract(
    pictures: Sequence[Picture], spec: ImageSpec, vocabulary: bytes | None, keep: bool
) -> list[Seen | Problem]:
    from afterlabel_server.features.images.extract import (
        extract,
    )  # imaging libraries load only where they are used

    found = extract([picture.data for picture in pictures], spec, vocabulary, keep and spec.thumbnail)
    return [
        Problem(each.code, each.detail.replace("image", picture.field, 1))
        if isinstance(each, Problem)
        else Seen(pack_dense(each.vector, picture.field), each.thumbnail)
        for picture, each in zip(pictures, found, strict=True)
    ]


class Pictures:
    def __init__(self, lanes: Lanes) -> None:
        self._lanes = lanes
        self._pool = ThreadPoolExecutor(_THREADS, "afterlabel-images")

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    async def _run(self, work: Callable[..., T], *arguments: object) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._pool, work, *arguments)

    async def pinned(self, spec: Spec) -> Spec:
        """With a pretrained model fixed to the revision that it has now."""
        if not (spec.image and spec.image.pretrained):
            return spec

        def pin(image: ImageSpec) -> ImageSpec:
            from afterlabel_server.features.images.extract import pin

            return pin(image)

        return spec.model_copy(update={"image": await self._run(pin, spec.image)})

    async def takes_images(self, name: str) -> bool:
        return await self._lanes.run(name, Query(lambda model: model.spec.image is not None))

    async def see(self, name: str, pictures: Sequence[Picture], keep: bool) -> list[Seen | Problem]:
        """`keep` says that they are stored, and so need thumbnails."""
        spec, vocabulary = await self._lanes.run(
            name, Query(lambda model: (_image_spec(model), model.fixed.get("vocabulary")))
        )
        if spec.needs_vocabulary and vocabulary is None:
            raise Problem(
                "vocabulary_missing",
                "This model needs a vocabulary of visual words first: PUT …/vocabulary, or `afterlabel vocabulary`.",
            )
        seen: list[Seen | Problem] = []
        size, step = 0, min(_AT_A_TIME, -(-len(pictures) // _THREADS)) or 1
        # A few at a time, so that a single image is not queued behind the whole of a batch.
        for start in range(0, len(pictures), step * _THREADS):
            parts = (
                pictures[at : at + step]
                for at in range(start, min(start + step * _THREADS, len(pictures)), step)
            )
            for part in await asyncio.gather(
                *(self._run(_extract, part, spec, vocabulary, keep) for part in parts)
            ):
                seen += part
                size += sum(each.features.size for each in part if isinstance(each, Seen))
            if size > limits.BATCH_BYTES:
                raise Problem(
                    "too_large",
                    f"The features of these images take over {limits.BATCH_BYTES // limits.MIB} MiB; send fewer.",
                )
        return seen

    async def build_vocabulary(self, name: str, images: Sequence[bytes], caller: Caller) -> None:
        def settings(model: Model) -> tuple[ImageSpec, int]:
            if not _image_spec(model).needs_vocabulary:
                raise Problem("invalid_request", "None of this model's descriptors uses a vocabulary.")
            return _image_spec(model), model.spec.seed

        def build(spec: ImageSpec, seed: int) -> bytes:
            from afterlabel_server.features.images.extract import build_vocabulary

            return build_vocabulary(images, spec, seed)

        vocabulary = await self._run(build, *await self._lanes.run(name, Query(settings)))
        await self._lanes.run(name, Editing(lambda model: edits.fix(model, "vocabulary", vocabulary), caller))
