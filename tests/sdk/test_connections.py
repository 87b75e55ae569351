"""The blocking client's connections: kept, replaced, secured and cut."""

import errno
import io
import ssl
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from afterlabel import Client, ConnectionFailed, InvalidRequest
from afterlabel._wire import Request
from afterlabel_server import limits
from tests.servers import Server


class NoModels(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.server.callers.append(self.client_address)
        body = b'{"models": [], "cursor": null}'
        self.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body))


@contextmanager
def behind_tls(folder):
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    making = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*making.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with ThreadingHTTPServer(("127.0.0.1", 0), NoModels) as server:
        server.socket, server.callers = context.wrap_socket(server.socket, server_side=True), []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server, certificate
        server.shutdown()


def test_tls_checks_the_certificate_and_the_name_and_keeps_its_connection(tmp_path, monkeypatch):
    with behind_tls(tmp_path) as (server, certificate):

        def ask(host):
            with Client(f"https://{host}:{server.server_port}", retries=0) as client:
                return [client.models() for _ in range(3)]

        with pytest.raises(ConnectionFailed, match="CERTIFICATE_VERIFY_FAILED"):
            ask("127.0.0.1")
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        with pytest.raises(ConnectionFailed, match="mismatch"):
            ask("localhost")
        assert ask("127.0.0.1") == [[], [], []]
        assert len(set(server.callers)) == 1


def test_a_connection_that_the_server_closed_costs_no_retry(tmp_path):
    with Server(tmp_path / "store.db") as server, Client(server.url, retries=0) as client:
        model = client.create("m")
        server.restart()
        assert model.learn([1, 2], "a").version == 1


def test_the_refusal_of_a_long_body_is_heard(server, name):
    with Client(server.url, retries=0) as client:
        model = client.create(name)
        with pytest.raises(InvalidRequest, match="over 64 MiB"):
            model.predict(np.zeros(limits.BODY_BYTES // 4, np.float32))
        assert model.info().version == 0


def test_a_download_that_is_cut_short_leaves_no_file(proxy, name, tmp_path):
    with Client(proxy.url, retries=0) as client:
        model = client.create(name)
        proxy.spoil("cut")
        with pytest.raises(ConnectionFailed):
            model.export(tmp_path / "file")
    assert not list(tmp_path.iterdir())


def test_a_full_disk_is_not_called_a_lost_connection(server):
    class Full(io.BytesIO):
        def write(self, _):
            raise OSError(errno.ENOSPC, "No space left on device")

    with Client(server.url) as client:
        with pytest.raises(OSError, match="No space"):
            client._transport.send(Request("GET", "/healthz", {}, b"", 0, 10, sink=Full()))
        assert isinstance(client.models(), list)
