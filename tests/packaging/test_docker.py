"""The image's and the compose file's commands, read from those files and run as plain processes.

Only addresses and folders are changed: everything listens on a free loopback port.
"""

from contextlib import contextmanager

import urllib3
import yaml
from redis import Redis

from afterlabel import Client
from tests.packaging.sandbox import ROOT, attempt, service, shares_installation
from tests.servers import free_port

pytestmark = shares_installation

KEY = "a-key-that-is-only-for-this-test"
COMPOSE = yaml.safe_load((ROOT / "docker-compose.yml").read_text())
API, REDIS = COMPOSE["services"]["api"], COMPOSE["services"]["redis"]


@contextmanager
def container(image, command, folder, **settings):
    port = str(free_port())
    local = {"AFTERLABEL_HOST": "127.0.0.1", "AFTERLABEL_PORT": port, "AFTERLABEL_API_KEY": KEY}
    settings = image.settings | settings | local
    with service(image.entrypoint + command, image.health_check, folder, **settings):
        yield f"http://127.0.0.1:{port}"
    assert attempt(*image.health_check, cwd=folder, **settings).returncode == 1


@contextmanager
def stack(image, volume):
    port = str(free_port())
    _, program, *check = REDIS["healthcheck"]["test"]
    command = [*REDIS["command"], "--bind", "127.0.0.1", "--port", port]
    store = API["environment"]["AFTERLABEL_STORE"].replace("//redis:6379", f"//127.0.0.1:{port}")
    assert store.startswith("redis://127.0.0.1:")
    with (
        service(command, [program, "-p", port, *check], volume) as redis,
        container(image, API["command"], volume, **API["environment"] | {"AFTERLABEL_STORE": store}) as url,
    ):
        yield url, store, redis


def test_the_image_serves_from_a_file_in_its_data_folder(image, tmp_path):
    with container(image, image.command, tmp_path) as url, Client(url, api_key=KEY) as client:
        model = client.create("pets")
        model.learn([1, 0], "cat")
        assert model.predict([1, 0]).label == "cat"
    assert (image.prefix.parents[1] / "data/afterlabel.db").is_file()
    assert int(image.user) != 0


def test_the_stack_needs_its_key_and_keeps_labels_when_redis_is_killed(image, tmp_path):
    with stack(image, tmp_path) as (url, store, redis), Client(url, api_key=KEY) as client:
        assert urllib3.request("GET", f"{url}/v1/models").status == 401
        with Redis.from_url(store) as connection:
            durable = {"appendonly": "yes", "appendfsync": "always", "maxmemory-policy": "noeviction"}
            assert connection.config_get(*durable) == durable
        model = client.create("pets")
        model.learn([1, 0], "cat")
        waiting = model.predict([0, 1])
        redis.kill()

    with stack(image, tmp_path) as (url, _, _), Client(url, api_key=KEY) as client:
        model = client.model("pets")
        model.feedback(waiting.id, "dog")
        assert model.metrics().labelled == 2


def test_the_stack_publishes_only_the_api_and_has_no_default_key(image):
    assert "ports" not in REDIS
    (mount,) = REDIS["volumes"]
    assert mount.removesuffix(":/data") in COMPOSE["volumes"]
    assert API["ports"] == [f"${{AFTERLABEL_PUBLISH:-127.0.0.1:8000}}:{image.settings['AFTERLABEL_PORT']}"]
    assert API["environment"]["AFTERLABEL_API_KEY"].startswith("${AFTERLABEL_API_KEY:?")
