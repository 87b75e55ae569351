"""From a URL to a link, and the checks that the Redis behind it is fit for use."""

import logging
import re
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from redis.asyncio import Redis
from redis.asyncio.connection import parse_url
from redis.exceptions import AuthenticationError, NoPermissionError, ResponseError

from afterlabel_server.store.protocol import StoreError, Unavailable
from afterlabel_server.store.redis_cluster import ClusterLink
from afterlabel_server.store.redis_link import Link, client_options
from afterlabel_server.store.redis_sentinel import SentinelLink

log = logging.getLogger(__name__)
SCHEMES = ("redis", "rediss", "unix", "redis+sentinel", "rediss+sentinel")
DURABLE = {
    "appendonly": "yes",
    "appendfsync": "always",
    "no-appendfsync-on-rewrite": "no",
    "maxmemory-policy": "noeviction",
}
_TLS_OPTIONS = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile", "ssl_cert_reqs", "ssl_check_hostname")
_ACCEPT = (
    "To run with that risk, as managed services require, pass --accept-label-loss to `serve`, "
    "or set AFTERLABEL_ACCEPT_LABEL_LOSS=1."
)
_SENTINEL_FORM = "redis+sentinel://host:26379,host:26379/service"


async def connect(url: str, wait_replicas: int) -> Link:
    """No message here quotes the URL: if it is malformed, any part of it may be the password."""
    try:
        link, options = _first_link(url, wait_replicas)
    except ValueError:
        raise StoreError(
            f"The store's URL is malformed. Write it as redis://user:password@host:port/0 or {_SENTINEL_FORM}, "
            "with special characters in the password percent-encoded."
        ) from None
    try:
        server = await _examine(link)
        if server.get("cluster_enabled"):
            if options.get("db") or "host" not in options:
                raise StoreError("This is a Cluster. Give a node's host and port, and no database but 0.")
            await link.close()
            link = ClusterLink(options, wait_replicas)
            await link.learn_nodes()
        elif server["role"] != "master" and not isinstance(link, SentinelLink):
            raise StoreError(
                f"This Redis is a replica of {server['master_host']}:{server['master_port']}. "
                f"Give the primary's address, or let Sentinel find it: {_SENTINEL_FORM}"
            )
    except BaseException:
        await link.close()
        raise
    return link


def _first_link(url: str, wait_replicas: int) -> tuple[Link, dict[str, Any]]:
    parts = urlsplit(url)
    scheme, _, sentinel = parts.scheme.partition("+")
    # A bare / ? or # in a password ends the address early, and what stands before it would be dialled.
    if parts.fragment or "@" in parts.query or (scheme != "unix" and "@" in parts.path):
        raise ValueError
    # The library's other options could turn on resending, or change the form of replies.
    known = ["db", "client_name", *(_TLS_OPTIONS if scheme == "rediss" else ())]
    known += ["sentinel_username", "sentinel_password"] if sentinel else []
    if set(parse_qs(parts.query)) - set(known):
        raise StoreError(f"A {parts.scheme}:// URL takes only these options: {', '.join(known)}.")
    if not sentinel:
        if scheme != "unix" and not (parts.hostname and re.fullmatch(r"/?\d*", parts.path)):
            raise ValueError
        return Link(Redis.from_url(url, **client_options()), wait_replicas), _options(url)

    credentials, _, hosts = parts.netloc.rpartition("@")
    service, _, database = parts.path.strip("/").partition("/")
    addresses = [urlsplit(f"//{host}") for host in hosts.split(",")]
    if not (service and re.fullmatch(r"\d*", database) and all(each.hostname for each in addresses)):
        raise ValueError
    options = _options(f"{scheme}://{credentials}@any/{database}?{parts.query}")
    del options["host"]
    sentinels = [(str(each.hostname), each.port or 26379) for each in addresses]
    return SentinelLink(sentinels, unquote(service), options, wait_replicas), options


def _options(url: str) -> dict[str, Any]:
    options: dict[str, Any] = dict(parse_url(url))
    options.pop("connection_class", None)
    return options | ({"ssl": True} if url.startswith("rediss") else {})


async def _examine(link: Link) -> dict[str, Any]:
    try:
        server: dict[str, Any] = await link.call("INFO")
    except Unavailable as error:
        if isinstance(error.__cause__, AuthenticationError):
            raise StoreError("Redis refused the user name or password in the store's URL.") from None
        if isinstance(error.__cause__, NoPermissionError):
            raise StoreError(f"{error}. Allow that in the user's ACL; docs/redis.md has the rule.") from None
        if isinstance(error.__cause__, ResponseError) and re.search("SELECT|DB index", str(error)):
            raise StoreError("This Redis has no database of that number. A Cluster has only 0.") from None
        raise
    if "sentinel_masters" in server:
        raise StoreError(f"This address is a Sentinel's. Write the URL as {_SENTINEL_FORM}")
    if int(str(server["redis_version"]).split(".")[0]) < 7:
        raise StoreError(f"Redis {server['redis_version']} is too old; use Redis 7 or later, or Valkey.")
    return server


async def require_durability(link: Link) -> None:
    """Replicas count too, since a failover makes one of them the primary with the settings that it has."""
    command = "CONFIG GET", *DURABLE
    try:
        primaries = await link.on_primaries(*command)
    except Unavailable as error:
        primaries = {"": error}
    replicas = {f"replica {name}": reply for name, reply in (await link.on_replicas(*command)).items()}
    faults = []
    for node, config in (primaries | replicas).items():
        where = f" on {node}" if node else ""
        if not isinstance(config, Unavailable):
            faults += [
                f"  {name} {wanted}    (now {config.get(name, 'not shown')}{where})"
                for name, wanted in DURABLE.items()
                if config.get(name) != wanted
            ]
        elif isinstance(config.__cause__, ResponseError):
            wanted = ", ".join(f"{name} {value}" for name, value in DURABLE.items())
            raise StoreError(
                f"Redis refuses CONFIG GET{where}, so there is no telling whether it keeps acknowledged "
                f"labels. It needs {wanted}. {_ACCEPT}"
            )
        elif node in primaries:
            raise config
        else:
            log.warning("The settings of %s could not be checked. %s", node, config)
    if faults:
        lines = "\n".join(faults)
        raise StoreError(f"This Redis could lose acknowledged labels. Set in redis.conf:\n{lines}\n{_ACCEPT}")
