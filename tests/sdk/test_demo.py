import os
import re
import socket
import subprocess
import sys

import pytest


def test_the_demo_learns_and_leaves_nothing_behind(tmp_path):
    settings = {"TMPDIR": str(tmp_path), "AFTERLABEL_API_KEY": "meant-for-another-server-0123456789"}
    command = [sys.executable, "-m", "afterlabel_server", "demo"]
    output = subprocess.check_output(command, env=os.environ | settings, text=True, timeout=300)
    rows = [re.findall(r"([\d.]+)%", line) for line in output.splitlines() if "%" in line]
    assert len(rows[-1]) == 4
    for first, last in zip(rows[0], rows[-1], strict=True):
        assert float(first) < 50 < 75 < float(last)
    assert "What to try next" in output
    assert "\x1b" not in output
    assert list(tmp_path.iterdir()) == []
    port = int(re.search(r"127\.0\.0\.1:(\d+)", output)[1])
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port), timeout=5)
