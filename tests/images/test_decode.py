import struct
import zlib
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from threading import Event

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageCms, ImageOps

from afterlabel_server import limits
from afterlabel_server.features.images.decode import FORMATS, PixelBudget
from afterlabel_server.problems import Problem
from tests.images.pictures import cosine, outcome, saved, scene, vector

COLOR = scene()
GREY = COLOR.convert("L")
DEEP = Image.fromarray(np.asarray(GREY).astype(np.uint16) * 257)
SMALL = {format: saved(scene(size=(48, 32)), format) for format in FORMATS}


def refusal(data):
    problem = outcome(data)
    assert isinstance(problem, Problem)
    assert problem.detail.startswith("image ")
    return problem.code


@pytest.mark.parametrize(
    ("original", "copy", "format", "options"),
    [
        *((COLOR, COLOR, format, {}) for format in ("BMP", "TIFF", "PPM")),
        (COLOR, COLOR, "WEBP", {"lossless": True}),
        (COLOR, COLOR.convert("RGBA"), "PNG", {}),
        (COLOR, COLOR.convert("CMYK"), "TIFF", {}),
        (COLOR, COLOR, "PNG", {"icc_profile": b"not a profile"}),
        (COLOR, COLOR, "PNG", {"exif": b"not EXIF"}),
        (COLOR, COLOR, "PNG", {"save_all": True, "append_images": [scene(1)]}),
        (COLOR.quantize().convert("RGB"), COLOR.quantize(), "GIF", {}),
        *((GREY, GREY.convert(mode), "PNG", {}) for mode in ("RGB", "LA", "P")),
        *((GREY, DEEP, format, {}) for format in ("PNG", "TIFF", "PPM")),
        (GREY, GREY.convert("I"), "TIFF", {}),
        (GREY, Image.fromarray(np.asarray(GREY, np.float32) / 255), "TIFF", {}),
        (GREY.convert("1").convert("RGB"), GREY.convert("1"), "PNG", {}),
    ],
)
def test_a_lossless_copy_gives_the_same_vector(original, copy, format, options):
    assert np.array_equal(vector(original), vector(saved(copy, format, **options)))


@pytest.mark.parametrize(
    ("mode", "format"), [("RGB", "JPEG"), ("CMYK", "JPEG"), ("RGB", "WEBP"), ("RGB", "AVIF"), ("LAB", "TIFF")]
)
def test_a_lossy_copy_gives_nearly_the_same_vector(mode, format):
    options = {} if format == "TIFF" else {"quality": 90}
    assert cosine(vector(COLOR), vector(saved(COLOR.convert(mode), format, **options))) > 0.995
    assert cosine(vector(COLOR), vector(scene(1))) < 0.95


@pytest.mark.parametrize("format", ["JPEG", "BMP"])
def test_a_large_copy_gives_nearly_the_same_vector(format):
    assert cosine(vector(COLOR), vector(saved(COLOR.resize((2403, 1601)), format))) > 0.995


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied_once(format, orientation):
    data = saved(COLOR, format, exif=exif_of(orientation), speed=10)
    upright = ImageOps.exif_transpose(Image.open(BytesIO(saved(COLOR, exif=exif_of(orientation)))))
    assert cosine(vector(data), vector(upright)) > 0.99


def exif_of(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return exif


def test_what_is_transparent_counts_as_white():
    hidden, white = COLOR.convert("RGBA"), COLOR.copy()
    hidden.paste((255, 0, 0, 0), (0, 0, 100, 100))
    white.paste("white", (0, 0, 100, 100))
    assert np.array_equal(vector(hidden), vector(white))


def test_a_colour_profile_is_applied():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = profile.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")
    swapped = swapped.replace("sRGB".encode("utf-16-be"), "sBGR".encode("utf-16-be"))
    backwards = Image.merge("RGB", COLOR.split()[::-1])
    assert cosine(vector(COLOR, "color"), vector(saved(backwards, icc_profile=swapped), "color")) > 0.999
    assert cosine(vector(COLOR, "color"), vector(backwards, "color")) < 0.95


def test_a_thumbnail_is_small_and_carries_no_metadata():
    thumbnail = outcome(saved(COLOR, "JPEG", exif=exif_of(6), comment="private")).thumbnail
    assert Image.open(BytesIO(thumbnail)).size == (64, 96)
    assert len(thumbnail) < 4000
    assert b"private" not in thumbnail
    assert b"Exif" not in thumbnail


@pytest.mark.parametrize("format", FORMATS)
def test_a_truncated_file_is_refused(format):
    assert refusal(SMALL[format][: len(SMALL[format]) * 3 // 4]) == "invalid_image"


@pytest.mark.parametrize("data", [b"", b"a,b\n1,2", saved(COLOR, "EPS"), saved(COLOR, "TGA")], ids=len)
def test_other_files_are_refused(data):
    assert refusal(data) == "invalid_image"


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("size", [(11_000, 11_000), (15_000, 15_000), (60_000, 60_000), (1, 100_000)])
def test_too_many_pixels_are_refused_from_the_header(size):
    png = SMALL["PNG"]
    header = b"IHDR" + struct.pack(">II", *size) + png[24:29]
    assert refusal(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]) == "too_large"


def test_too_many_bytes_or_scans_are_refused():
    assert refusal(SMALL["PNG"].ljust(limits.IMAGE_BYTES + 1)) == "too_large"
    jpeg = saved(COLOR, "JPEG", progressive=True)
    last_scan = jpeg[jpeg.rindex(b"\xff\xda") : -2]
    assert refusal(jpeg[:-2] + last_scan * 1000 + jpeg[-2:]) == "too_large"


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.sampled_from(FORMATS), st.dictionaries(st.integers(0, 200), st.integers(0, 255), max_size=4))
def test_a_damaged_file_gives_a_finite_vector_or_a_refusal(format, changes):
    data = bytearray(SMALL[format])
    for place, value in changes.items():
        data[place] = value
    result = outcome(bytes(data))
    assert isinstance(result, Problem) or np.isfinite(result.vector).all()


def test_a_thread_waits_until_its_pixels_fit():
    budget, entered = PixelBudget(10), Event()

    def hold(pixels):
        with budget.hold(pixels):
            entered.set()

    with ThreadPoolExecutor() as pool:
        with budget.hold(6):
            pool.submit(hold, 4).result(30)
            entered.clear()
            pool.submit(hold, 5)
            assert not entered.wait(0.1)
        assert entered.wait(30)
