import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pydantic import ValidationError

from afterlabel_server.features.images.extract import build_vocabulary, extract, pin
from afterlabel_server.features.images.spec import DESCRIPTORS, ImageSpec
from afterlabel_server.problems import Problem
from tests.images.pictures import cosine, saved, scene, spec_of, stripes, vector

FILES = [saved(scene(seed)) for seed in range(4)]
WORDS = {"type": "words", "words": 20, "levels": 2}
VOCABULARY = build_vocabulary(FILES, spec_of(WORDS), 0)
ALL = [*(name for name in DESCRIPTORS if name not in ("words", "embedding")), WORDS]


@settings(max_examples=25)
@given(st.integers(1, 400), st.integers(1, 400), st.booleans())
def test_any_shape_gives_a_finite_vector_of_the_stated_length(width, height, blank):
    image = Image.new("L", (width, height)) if blank else scene().resize((width, height))
    values = vector(image, ALL, VOCABULARY)
    assert values.dtype == np.float32
    assert values.shape == (sum(each.dim for each in spec_of(ALL).descriptors),)
    assert np.isfinite(values).all()


@pytest.mark.parametrize(
    "descriptor",
    [
        {"type": "hog", "size": [100, 40], "cell": 6},
        {"type": "hog", "size": 4, "cell": 2, "bins": 2},
        {"type": "haar", "size": 4, "count": 1},
        {"type": "haar", "size": [19, 7], "count": 5000},
        {"type": "texture", "size": [4, 9], "scales": 5, "levels": 4},
        {"type": "edges", "size": [5, 4], "levels": 4},
        {"type": "gradient", "size": [512, 4]},
        {"type": "color", "bins": 256, "joint": False},
    ],
)
def test_odd_parameters_give_the_stated_length(descriptor):
    assert len(vector(FILES[0], descriptor)) == spec_of(descriptor).descriptors[0].dim


def test_bytes_give_the_same_bits_alone_in_a_batch_and_on_any_thread():
    alone = [vector(data, ALL, VOCABULARY).tobytes() for data in FILES]
    with ThreadPoolExecutor(4) as pool:
        batches = pool.map(lambda _: extract([b"bad", *FILES], spec_of(ALL), VOCABULARY, False), range(4))
    for bad, *good in batches:
        assert bad.code == "invalid_image"
        assert [(each.vector.tobytes(), each.thumbnail) for each in good] == [(each, b"") for each in alone]


def test_descriptors_are_weighted_and_concatenated_in_order():
    joined = vector(FILES[0], ["hog", {"type": "color", "weight": 2}])
    assert np.array_equal(joined, np.concatenate([vector(FILES[0], "hog"), 2 * vector(FILES[0], "color")]))


@pytest.mark.parametrize("name", ["intensity", "gradient", "texture", "edges", "hog", "haar"])
def test_brightness_and_contrast_hardly_matter(name):
    faint = scene().convert("L").point(lambda value: value // 2 + 100)
    assert cosine(vector(scene(), name), vector(faint, name)) > 0.99
    assert cosine(vector(stripes(0, wavelength=24), name), vector(stripes(90, wavelength=24), name)) < 0.9


@pytest.mark.parametrize("step", range(6))
def test_the_strongest_bin_is_the_direction_of_the_stripes(step):
    image = stripes(30 * step)
    assert vector(image, {"type": "edges", "bins": 6}).argmax() == step
    assert vector(image, {"type": "hog", "bins": 6}).reshape(-1, 6).sum(axis=0).argmax() == step
    assert vector(image, "texture").argmax() == 6 + step  # 8 pixels is the second wavelength


@pytest.mark.parametrize(
    ("space", "joint", "bins"),
    [("rgb", True, [48]), ("rgb", False, [3, 4, 8]), ("hsv", True, [15]), ("lab", False, [2, 7, 11])],
)
def test_red_falls_in_its_bins(space, joint, bins):
    values = vector(Image.new("RGB", (9, 9), "red"), {"type": "color", "space": space, "joint": joint})
    assert np.flatnonzero(values).tolist() == bins


def test_a_pyramid_counts_each_cell_with_its_levels_weight():
    image = Image.new("L", (64, 64))
    image.paste(255, (48, 0, 64, 16))
    descriptor = {"type": "color", "space": "rgb", "bins": 2, "levels": 3, "root": False}
    white = vector(image, descriptor).reshape(21, 8)[:, 7]
    assert {cell: white[cell] * 16 for cell in np.flatnonzero(white)} == {0: 0.25, 2: 0.25, 8: 0.5}


def test_each_haar_feature_is_a_difference_of_neighbouring_rectangles():
    def response(place):
        pixels = np.zeros(36, np.uint8)
        pixels[place] = 255
        return vector(Image.fromarray(pixels.reshape(6, 6)), {"type": "haar", "size": 6, "count": 50})

    for mask in np.stack([response(place) for place in range(36)], axis=1).reshape(50, 6, 6):
        rows, columns = np.nonzero(mask)
        assert mask.sum() == pytest.approx(0, abs=1e-6)
        assert len(rows) == (np.ptp(rows) + 1) * (np.ptp(columns) + 1)


def test_words_tell_textures_apart_and_follow_the_seed():
    spec = spec_of({"type": "words", "words": 8})
    files = [saved(stripes(degrees, 96)) for degrees in range(0, 180, 20)]
    vocabulary = build_vocabulary(files, spec, 1)
    assert vocabulary == build_vocabulary(files, spec, 1) != build_vocabulary(files, spec, 2)
    a, b, c = (vector(stripes(degrees), spec.descriptors, vocabulary) for degrees in (41, 43, 130))
    assert cosine(a, b) > 0.9 > 0.1 > cosine(a, c)


@pytest.mark.parametrize(
    ("files", "descriptor", "message"),
    [
        ([], "words", "images is empty"),
        (FILES, "hog", "no `words` descriptor"),
        ([FILES[0], b"bad"], "words", r"images\[1\] is not"),
        ([saved(Image.new("L", (300, 300)))], "words", "too few for 200 words"),
    ],
    ids=["empty", "no words", "bad file", "blank"],
)
def test_a_vocabulary_that_cannot_be_built_says_why(files, descriptor, message):
    with pytest.raises(Problem, match=message):
        build_vocabulary(files, spec_of(descriptor), 0)


@pytest.mark.parametrize("vocabulary", [None, VOCABULARY[:-1], VOCABULARY * 2], ids=["none", "short", "long"])
def test_a_vocabulary_that_does_not_fit_is_refused(vocabulary):
    with pytest.raises(Problem, match="needs 20 words"):
        vector(FILES[0], WORDS, vocabulary)


@pytest.mark.parametrize(
    ("descriptors", "message"),
    [
        ("colour", "did you mean 'color'"),
        ([], "at least 1"),
        ({"type": "color", "bins": 256}, "over the limit"),
        ({"type": "hog", "size": 8}, "lower `cell`"),
        ({"type": "haar", "size": 513}, "512"),
    ],
)
def test_a_bad_spec_is_refused(descriptors, message):
    with pytest.raises(ValidationError, match=message):
        spec_of(descriptors)


def test_the_default_is_stored_in_full_and_needs_nothing():
    spec = ImageSpec()
    assert spec.model_dump()["descriptors"][0]["size"] == [96, 96]
    assert ImageSpec.model_validate_json(spec.model_dump_json()) == spec == pin(spec)
    assert not spec.needs_vocabulary
    assert not spec.pretrained


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    for use in (lambda: pin(spec_of("embedding")), lambda: vector(FILES[0], "embedding")):
        with pytest.raises(Problem, match=r"pip install 'afterlabel\[embeddings\]'"):
            use()


def test_the_spec_imports_no_image_library():
    program = "import sys, afterlabel_server.features.images.spec; print({'PIL', 'cv2'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
