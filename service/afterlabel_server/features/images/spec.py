"""A model's `image` section. Every parameter is bounded, so the size and cost of a vector are too."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from afterlabel_server import limits
from afterlabel_server.strict import Strict, union_of

EMBEDDING_DIM = 16_384  # the most, since a network's own is unknown until it is loaded


def _as_pair(given: Any) -> Any:
    return [given, given] if isinstance(given, int) else given


_Side = Annotated[int, Field(ge=4, le=512)]
_Pair = Annotated[list[_Side], Field(min_length=2, max_length=2)]
Size = Annotated[
    _Pair,
    BeforeValidator(_as_pair, json_schema_input_type=_Pair | _Side),
    Field(description="The [width, height] that the image is stretched to, or one number for a square."),
]
Levels = Annotated[
    int, Field(ge=1, le=4, description="Levels of the spatial pyramid: 1 is the whole, 3 adds 2×2 and 4×4.")
]


class Descriptor(Strict):
    type: str
    weight: float = Field(default=1.0, ge=0.001, le=1000, description="Multiplies this part of the vector.")

    @property
    def dim(self) -> int:
        raise NotImplementedError

    @property
    def side(self) -> int:
        """The longest side at which it looks at an image."""
        raise NotImplementedError


class Stretched(Descriptor):
    size: Size = Field(default=[64, 64])

    @property
    def side(self) -> int:
        return max(self.size)


class Histogram(Descriptor):
    levels: Levels = 1
    root: bool = Field(
        default=True, description="Take square roots. Turn it off for the intersection and chi2 kernels."
    )

    @property
    def cells(self) -> int:
        return sum(1 << 2 * level for level in range(self.levels))


class Template(Stretched):
    """A tiny grey copy of the image (intensity), or of the strength of its edges (gradient)."""

    type: Literal["intensity", "gradient"]
    size: Size = Field(default=[16, 16])

    @property
    def dim(self) -> int:
        return self.size[0] * self.size[1]

    @property
    def side(self) -> int:
        return max(self.size) * (4 if self.type == "gradient" else 1)


class Color(Stretched, Histogram):
    """A colour histogram."""

    type: Literal["color"] = "color"
    space: Literal["rgb", "hsv", "lab"] = Field(default="hsv", description="The colour space.")
    bins: int = Field(default=4, ge=2, le=256, description="Bins for each channel.")
    joint: bool = Field(default=True, description="Count combinations of channels, not each channel alone.")

    @property
    def dim(self) -> int:
        return self.cells * (self.bins**3 if self.joint else 3 * self.bins)


class Texture(Stretched, Histogram):
    """The energy in each filter of a Gabor bank."""

    type: Literal["texture"] = "texture"
    scales: int = Field(default=3, ge=1, le=5, description="Wavelengths: 4 pixels, 8, 16 and so on.")
    orientations: int = Field(default=6, ge=2, le=12, description="Directions at each wavelength.")

    @property
    def dim(self) -> int:
        return self.cells * self.scales * self.orientations


class Edges(Stretched, Histogram):
    """A histogram of the directions of gradients. With a pyramid, this is PHOG."""

    type: Literal["edges"] = "edges"
    bins: int = Field(default=12, ge=2, le=36, description="Directions over half a turn.")

    @property
    def dim(self) -> int:
        return self.cells * self.bins


class Hog(Stretched):
    """Histograms of oriented gradients, normalised in overlapping blocks of 2×2 cells."""

    type: Literal["hog"] = "hog"
    cell: int = Field(default=8, ge=2, le=256, description="A cell's side in pixels.")
    bins: int = Field(default=9, ge=2, le=36, description="Directions over half a turn.")

    @model_validator(mode="after")
    def _fits_a_block(self) -> Self:
        if 2 * self.cell > min(self.size):
            raise ValueError(f"size {self.size} holds no 2×2 cells of {self.cell} pixels; lower `cell`")
        return self

    @property
    def dim(self) -> int:
        return (self.size[0] // self.cell - 1) * (self.size[1] // self.cell - 1) * 4 * self.bins


class Haar(Stretched):
    """Differences between the sums of neighbouring rectangles, over the image's contrast."""

    type: Literal["haar"] = "haar"
    size: Size = Field(default=[24, 24])
    count: int = Field(default=2000, ge=1, le=100_000, description="Features, in a fixed scattered order.")

    @property
    def dim(self) -> int:
        return self.count


class Words(Histogram):
    """A bag of visual words over dense SIFT. It needs a vocabulary."""

    type: Literal["words"] = "words"
    words: int = Field(default=200, ge=2, le=2048, description="The size of the vocabulary.")
    size: int = Field(default=320, ge=16, le=512, description="A longer side is shrunk to this.")
    patch: int = Field(default=16, ge=8, le=32, description="A patch's side in pixels.")
    step: int = Field(default=8, ge=4, le=64, description="Pixels between patches.")

    @property
    def dim(self) -> int:
        return self.cells * self.words

    @property
    def side(self) -> int:
        return self.size


class Embedding(Descriptor):
    """The output of a pretrained network. It needs the `embeddings` extra and the admin key."""

    type: Literal["embedding"] = "embedding"
    model: str = Field(
        default="facebook/dinov2-small",
        min_length=1,
        max_length=1024,
        description="A Hugging Face name, or the absolute path of a folder on the server.",
    )
    revision: str | None = Field(
        default=None,
        pattern=r"^[A-Za-z0-9][A-Za-z0-9_.:-]{0,99}$",
        description="A branch, tag or commit. It is stored as a commit, or as a digest of the folder.",
    )
    size: int | None = Field(
        default=None, ge=32, le=512, description="The side of the network's input; by default its own."
    )
    precision: Literal["auto", "float32", "bfloat16"] = Field(
        default="auto", description="The arithmetic. `auto` is stored as the one that suits the server."
    )

    @property
    def dim(self) -> int:
        return EMBEDDING_DIM

    @property
    def side(self) -> int:
        return self.size or 256


DESCRIPTORS = {
    "intensity": Template,
    "gradient": Template,
    "color": Color,
    "texture": Texture,
    "edges": Edges,
    "hog": Hog,
    "haar": Haar,
    "words": Words,
    "embedding": Embedding,
}
# Under 2,048 features, past which `auto` hashes them. An odd number of bins keeps grey off a bin's edge.
_DEFAULT = [
    {"type": "hog", "size": 96, "cell": 16},
    {"type": "texture", "levels": 3, "weight": 1.5},
    {"type": "color", "space": "lab", "bins": 11, "joint": False, "levels": 3, "weight": 0.6},
]


def _as_list(given: Any) -> Any:
    return [given] if isinstance(given, str | dict) else given


if TYPE_CHECKING:
    Descriptors = list[Descriptor]
else:
    _One = union_of(DESCRIPTORS, "descriptor")
    _Many = Annotated[list[_One], Field(min_length=1, max_length=8)]
    Descriptors = Annotated[_Many, BeforeValidator(_as_list, json_schema_input_type=_Many | _One)]


class ImageSpec(Strict):
    """How an image becomes a vector."""

    descriptors: Descriptors = Field(
        default=_DEFAULT,
        validate_default=True,
        description="A descriptor's name, an object with `type` and parameters, or a list to concatenate.",
    )
    thumbnail: bool = Field(default=True, description="Keep a small copy of each image in the log.")

    @model_validator(mode="after")
    def _fits_a_vector(self) -> Self:
        dim = sum(each.dim for each in self.descriptors)
        if dim > limits.DENSE_DIM:
            raise ValueError(
                f"these descriptors make {dim:,} features, over the limit of {limits.DENSE_DIM:,}; "
                "use fewer bins or levels, or a smaller size"
            )
        return self

    @property
    def needs_vocabulary(self) -> bool:
        return any(isinstance(each, Words) for each in self.descriptors)

    @property
    def pretrained(self) -> bool:
        return any(isinstance(each, Embedding) for each in self.descriptors)
