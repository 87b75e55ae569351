"""The dashboard's files, and the route that tells it which controls to show."""

import asyncio
import base64
import gzip
import hashlib
import re
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import Annotated, NamedTuple, get_args

from fastapi import APIRouter, Request, Response
from msgspec import Meta, Struct

from afterlabel_server.api.access import Access
from afterlabel_server.api.openapi import answers
from afterlabel_server.api.replies import json_response
from afterlabel_server.engine.keys import Permission
from afterlabel_server.problems import Problem

router = APIRouter()
FILES, ACCESS = "/dashboard/", "/v1/access"
_FOLDER = Path(__file__).parents[1] / "dashboard"
# Not `mimetypes`, whose answer depends on the host. Browsers refuse a module of the wrong type.
_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_PLOTLY_SHEET = re.compile(rb'createElement\("style"\);[^`]{0,200}\.textContent=`([^`]*)`')


class Rights(Struct):
    key_required: bool
    admin: bool
    permissions: Annotated[list[Permission], Meta(description="Empty if the key is missing or wrong.")]
    prefix: Annotated[str, Meta(description="They hold for the models whose names start with this.")]


async def rights(access: Access, headers: dict[bytes, bytes], keyed: bool) -> Rights:
    try:
        key = await access.caller(headers)
    except Problem as problem:
        if problem.code != "unauthorized":
            raise
        return Rights(keyed, False, [], "")
    if key:
        return Rights(keyed, False, key.permissions, key.prefix)
    return Rights(keyed, True, list(get_args(Permission)), "")


@router.get(ACCESS, tags=["keys"], responses=answers(Rights), openapi_extra={"security": []})
async def own_rights(request: Request) -> Response:
    """What the caller's key may do. It answers without one too."""
    return json_response(request.scope["rights"])


class Site(NamedTuple):
    page: str
    policy: str
    edition: str
    """A digest of all files. It is part of their URLs, so a browser can keep them for good."""
    gzipped: dict[str, bytes]


def _policy(plotly: bytes) -> str:
    # Plotly adds an empty style sheet that it fills by script, and one for maps.
    sheets = [b"", *(re.sub(rb"\\(.)", rb"\1", sheet) for sheet in _PLOTLY_SHEET.findall(plotly))]
    hashes = " ".join(
        f"'sha256-{base64.b64encode(hashlib.sha256(each).digest()).decode()}'" for each in sheets
    )
    return (
        f"default-src 'none'; script-src 'self'; style-src 'self' {hashes}; img-src 'self' data: blob:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    )


@cache
def _site() -> Site:
    files = {path.name: path.read_bytes() for path in sorted(_FOLDER.iterdir()) if path.suffix in _TYPES}
    plotly = distribution("plotly").locate_file("plotly/package_data/plotly.min.js")
    files["plotly.min.js"] = Path(str(plotly)).read_bytes()
    edition = hashlib.sha256(b"".join(files.values())).hexdigest()[:12]
    page = (_FOLDER / "index.html").read_text("utf-8").replace("EDITION", edition)
    gzipped = {name: gzip.compress(data, 5) for name, data in files.items()}
    return Site(page, _policy(files["plotly.min.js"]), edition, gzipped)


def _headers(site: Site, caching: str) -> dict[str, str]:
    return {
        "content-security-policy": site.policy,
        "x-content-type-options": "nosniff",
        "referrer-policy": "same-origin",
        "cache-control": caching,
    }


@router.get("/", include_in_schema=False)
async def home() -> Response:
    site = await asyncio.to_thread(_site)
    return Response(site.page, headers=_headers(site, "no-cache"), media_type="text/html")


@router.get(FILES + "{edition}/{file}", include_in_schema=False)
async def dashboard_file(edition: str, file: str, request: Request) -> Response:
    """A name is looked up in a table, and never joined to a path."""
    site = await asyncio.to_thread(_site)
    if (body := site.gzipped.get(file)) is None:
        raise Problem("not_found", "The dashboard has no such file.")
    # During an upgrade, the page may have come from a replica with other files.
    caching = "public, max-age=31536000, immutable" if edition == site.edition else "no-store"
    headers = _headers(site, caching) | {"vary": "accept-encoding"}
    if "gzip" in request.headers.get("accept-encoding", ""):
        headers["content-encoding"] = "gzip"
    else:
        body = await asyncio.to_thread(gzip.decompress, body)
    return Response(body, headers=headers, media_type=_TYPES[Path(file).suffix])
