"""Choose the reader, by the option, the name or the first bytes."""

from collections.abc import Callable
from pathlib import Path

from afterlabel_server.cli.files import arrays, delimited, images, jsonl, libsvm, parquet, text
from afterlabel_server.cli.files.table import BadFile, Options, Table

READERS: dict[str, Callable[[Path, Options], Table]] = {
    "csv": delimited.read,
    "jsonl": jsonl.read,
    "parquet": parquet.read,
    "npy": arrays.read_npy,
    "npz": arrays.read_npz,
    "libsvm": libsvm.read,
    "images": images.read,
}
_SUFFIXES = {name: name for name in READERS} | {"tsv": "csv", "ndjson": "jsonl", "svm": "libsvm"}
_STARTS = {b"PAR1": "parquet", b"\x93NUMPY": "npy"}
_PACKED = (b"\x1f\x8b", b"BZh9", b"\xfd7zXZ", b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read(path: Path, options: Options) -> Table:
    if not (path.is_file() or path.is_dir()):
        raise BadFile(
            "it is a pipe or a device; save it as a file first." if path.exists() else "it does not exist."
        )
    if options.format not in (None, *READERS):
        raise BadFile(f"--format is one of {', '.join(READERS)}.")
    if options.decimal not in (None, ".", ","):
        raise BadFile("--decimal is '.' or ','.")
    return READERS[options.format or _format(path, options)](path, options)


def _format(path: Path, options: Options) -> str:
    if path.is_dir():
        return "images"
    suffix = path.suffix.lower()
    with path.open("rb") as file:
        head = file.read(8)
    if suffix != ".npz" and head.startswith(_PACKED):
        raise BadFile("it is an archive or a workbook. Unpack it, or save it as CSV.")
    if suffix[1:] in _SUFFIXES:
        return _SUFFIXES[suffix[1:]]
    for start, name in _STARTS.items():
        if head.startswith(start):
            return name
    if _is_image(suffix, head):
        return "images"
    lines = [line.lstrip() for _, line in next(text.numbered(path, options.encoding), [])]
    if lines and lines[0].startswith(("{", "[")):
        return "jsonl"
    # A LIBSVM row with no features is a label alone, so the first that has more decides.
    telling = (line for line in lines if not line.startswith("#") and (":" in line or len(line.split()) > 1))
    return "libsvm" if libsvm.LINE.match(next(telling, "")) else "csv"


def _is_image(suffix: str, head: bytes) -> bool:
    from PIL import Image

    return suffix in Image.registered_extensions() or head.startswith((b"\xff\xd8\xff", b"\x89PNG", b"RIFF"))
