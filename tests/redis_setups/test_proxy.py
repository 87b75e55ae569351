"""The replicas' proxy, run from its real configuration. Only addresses and folders are changed."""

import json
import re
from pathlib import Path

from afterlabel_server.limits import BODY_BYTES
from tests.redis_setups.serving import needs
from tests.redis_setups.setups import Traffic, address, lesson
from tests.servers import RedisServer, Server

KEY = "a-key-that-is-only-for-this-test"
CONFIGURATION = Path(__file__).parents[2] / "deploy/nginx.conf"


class Proxy(Server):
    def __init__(self, directory, replicas):
        super().__init__("", key=KEY)
        folders = [
            f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        ]
        text = CONFIGURATION.read_text()
        for pattern, local in {
            "listen 8000;": f"listen {address(self)};",
            "resolver .*;": "",
            "server api:8000 resolve;": "".join(f"server {address(each)};" for each in replicas),
            "http {": "http {" + "".join(folders),
        }.items():
            text, found = re.subn(pattern, local, text)
            assert found == 1, pattern
        (directory / "nginx.conf").write_text(text)
        settings = "daemon off; pid nginx.pid; error_log stderr;"
        self.command = ["nginx", "-p", str(directory), "-c", "nginx.conf", "-e", "stderr", "-g", settings]


def test_replicas_serve_one_model_through_the_proxy(tmp_path):
    needs("nginx")
    with (
        RedisServer(tmp_path / "redis") as store,
        Server(store.url, key=KEY) as one,
        Server(store.url, key=KEY) as two,
        Proxy(tmp_path, [one, two]) as proxy,
    ):
        model = proxy.create("line 3//camera/é%2F?")
        assert one.model(model.name).get()["name"] == model.name
        assert model.call("GET", key="wrong").status == 401
        for id in range(1, 9):
            model.post("feedback", **lesson(-id))
            assert model.post("predict", features=[1, 0, 0])["version"] == id
        for replica in one, two:
            assert re.search('operation="(predict|feedback)"', replica.call("GET", "/metrics").body)

        largest = json.dumps(lesson(-9)).encode().ljust(BODY_BYTES)
        assert model.call("POST", "feedback", largest).body["status"] == "learned"
        model.refuse("too_large", "feedback", raw=largest + b" ")

        one.kill()
        with Traffic([model]) as traffic:
            traffic.flows()
        assert two.model(model.name).get("metrics")["labelled"] == 9 + len(traffic.acknowledged)
