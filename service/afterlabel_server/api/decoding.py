"""From JSON to checked values, with errors that name the position."""

import binascii
import re
import struct
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

import msgspec
import numpy as np
import pybase64
import simdjson
from msgspec import Raw

from afterlabel_server import limits
from afterlabel_server.api.bodies import SparseFeatures, Weight, WireFeatures, WireId, WireLabel
from afterlabel_server.engine.pictures import Picture
from afterlabel_server.features.packed import Packed, pack_dense, pack_sparse, too_many
from afterlabel_server.model import labels
from afterlabel_server.model.entries import Attached, Id
from afterlabel_server.problems import Problem, suggest

S = TypeVar("S", bound=msgspec.Struct)
_TEXT_OR_NOT_FINITE = re.compile(rb'("(?:[^"\\]++|\\.)*+"?)|-?Infinity|NaN', re.DOTALL)
_NOT_FINITE = (b"NaN", b"Infinity", b"-Infinity")
_MOST_REWRITES = 20 * limits.BATCH_ROWS
_QUOTE = ord('"')
_QUICK_BYTES = 256, 256 << 10


class _Parsers(threading.local):
    def __init__(self) -> None:
        self.own: Any = simdjson.Parser()


_parsers = _Parsers()


@cache
def decoder(shape: Any) -> Callable[[Any], Any]:
    return msgspec.json.Decoder(shape).decode


def body_of(data: bytes, shape: type[S], *, rewritten: bool = False) -> S:
    try:
        body: S = decoder(shape)(data)
    except msgspec.ValidationError as error:
        unknown = re.match(r"Object contains unknown field `(.*)`", str(error)[:200], re.DOTALL)
        if unknown:
            remedy = suggest(unknown[1], shape.__struct_fields__)
            raise Problem("invalid_request", f"Unknown field {unknown[1]!r}; {remedy}") from None
        raise Problem("invalid_request", _explain(error, "")) from None
    except msgspec.DecodeError as error:
        at = re.search(r"\(byte (\d+)\)", str(error))
        if at and not rewritten and data.startswith(_NOT_FINITE, int(at[1])):
            # Python's json writes these. As a number out of range, each is refused with its position.
            data, count = _TEXT_OR_NOT_FINITE.subn(lambda match: match[1] or b"1e999", data, _MOST_REWRITES)
            if count == _MOST_REWRITES:
                raise Problem(
                    "invalid_request", f"The body has NaN or infinity at byte {at[1]}; send finite numbers."
                ) from None
            return body_of(data, shape, rewritten=True)
        raise Problem("invalid_request", f"The body is not valid JSON: {error}.") from None
    except RecursionError:
        raise Problem("invalid_request", "The body is nested too deeply.") from None
    except UnicodeDecodeError:
        raise Problem("invalid_request", "The body is not valid UTF-8.") from None
    return body


def _explain(error: Exception, field: str) -> str:
    cause, _, path = str(error)[:300].partition(" - at `$")
    place = (field + path.rstrip("`")).lstrip(".") or "The body"
    if cause == "Number out of range":
        return f"{place} is NaN, infinite or too large; send a finite number."
    return f"{place}: {cause}."


def value(decode: Callable[[Any], Any], raw: Raw, field: str, code: str = "invalid_request") -> Any:
    try:
        return decode(raw)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Problem(code, _explain(error, field)) from None


_features, _label, _id, _weight, _text = map(decoder, (WireFeatures, WireLabel, WireId, Weight, str))


def features(raw: Raw, field: str = "features") -> Packed:
    if memoryview(raw)[0] == _QUOTE:
        if (data := from_base64(raw, field, "invalid_features")) is None:
            raise Problem(
                "invalid_features", f"{field} is text but not base64; send numbers, or base64 of float32."
            )
        return pack_dense(data, field)
    if (numbers := _plain_numbers(raw)) is not None:
        return pack_dense(numbers, field)
    # Counting commas costs little beside building a float for each.
    if len(raw) > 4 * limits.DENSE_DIM and bytes(raw).count(b",") > 2 * limits.SPARSE_VALUES + 2:
        raise too_many(field)
    given = value(_features, raw, field, "invalid_features")
    if isinstance(given, SparseFeatures):
        return pack_sparse(np.array(given.indices, np.int64), _floats(given.values), given.dim, field)
    return pack_dense(_floats(given), field)


def picture(raw: Raw, field: str = "image") -> Picture:
    if len(raw) > 1.4 * limits.IMAGE_BYTES:
        raise Problem(
            "too_large", f"{field} is over {limits.IMAGE_BYTES // limits.MIB} MiB; send a smaller one."
        )
    if (data := from_base64(raw, field, "invalid_image")) is None:
        raise Problem(
            "invalid_image", f"{field} is not base64. Send the file's bytes; the server opens no URL or path."
        )
    return Picture(data, field)


def from_base64(raw: Raw, field: str, code: str) -> bytes | None:
    """None for other text."""
    view = memoryview(raw)
    if view and view[0] == _QUOTE:
        with suppress(binascii.Error):
            return pybase64.b64decode(view[1:-1], validate=True)
    # Some encoders write a slash as an escape.
    with suppress(ValueError):
        return pybase64.b64decode(value(_text, raw, field, code), validate=True)
    return None


def _plain_numbers(raw: Raw) -> Any:
    """A flat array of numbers, read with no Python float for each; None for anything else."""
    if not _QUICK_BYTES[0] < len(raw) < _QUICK_BYTES[1]:
        return None
    text = bytes(raw)
    if text.rfind(b"[") != 0:  # simdjson would flatten nested arrays
        return None
    try:
        return np.frombuffer(_parsers.own.parse(text).as_buffer(of_type="d"))
    except (TypeError, ValueError, RuntimeError):
        return None


def _floats(numbers: list[float]) -> Any:
    # Several times faster than np.array on a list.
    return np.frombuffer(struct.pack(f"{len(numbers)}d", *numbers))


def label(raw: Raw, field: str) -> labels.Label:
    return labels.clean(value(_label, raw, field), field)


def identifier(raw: Raw, field: str) -> Id:
    id: Id = value(_id, raw, field)
    return id


def weight(raw: Raw, field: str) -> float:
    number: float = value(_weight, raw, field)
    return number


def attached(raw: Raw, field: str = "metadata") -> Attached | None:
    if not given(raw):
        return None
    if len(raw) > 8 * limits.METADATA_BYTES or len(text := _compact(raw, field)) > limits.METADATA_BYTES:
        raise Problem(
            "too_large", f"{field} is over {limits.METADATA_BYTES:,} bytes; keep a URL in it instead."
        )
    return Attached(text)


def _compact(raw: Raw, field: str) -> bytes:
    """On one line, since it is copied into JSON Lines as it is."""
    if bytes(raw).count(b"[") + bytes(raw).count(b"{") > 64:
        raise Problem("invalid_request", f"{field} has over 64 arrays and objects; keep it flat.")
    return msgspec.json.encode(value(decoder(dict[str, Any]), raw, field))


def given(raw: Raw) -> bool:
    size = len(raw)
    return size > 0 and (size != 4 or bytes(raw) != b"null")
