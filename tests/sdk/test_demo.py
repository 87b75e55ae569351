import os
import re
import signal
import socket
import subprocess
import sys

import pytest

from afterlabel import Client
from tests.servers import eventually

COMMAND = [sys.executable, "-m", "afterlabel_server", "demo"]


def assert_nothing_is_left(folder, output):
    assert "What to try next" in output
    assert list(folder.iterdir()) == []
    port = int(re.search(r"127\.0\.0\.1:(\d+)", output)[1])
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port), timeout=5)


def test_in_a_script_the_demo_learns_recovers_from_a_drift_and_ends(tmp_path):
    settings = {"TMPDIR": str(tmp_path), "AFTERLABEL_API_KEY": "meant-for-another-server-0123456789"}
    output = subprocess.check_output(COMMAND, env=os.environ | settings, text=True, timeout=300)
    # The averaged perceptron, in the first column, is not expected to recover.
    for skipped, table in enumerate(output.split("Now a drift")):
        rows = [re.findall(r"([\d.]+)%", line) for line in table.splitlines() if "%" in line]
        assert len(rows[-1]) == 5
        for first, last in zip(rows[0][skipped:], rows[-1][skipped:], strict=True):
            assert float(first) < 50 < 75 < float(last)
    alerts = re.findall(r"\d+", output.split("Drift alerts")[1].splitlines()[0])
    assert [int(count) > 0 for count in alerts] == [True] * 5
    assert "\x1b" not in output
    assert_nothing_is_left(tmp_path, output)


def test_asked_to_stay_it_goes_on_learning_until_interrupted(tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    options = {"env": environment, "stdout": subprocess.PIPE, "text": True, "start_new_session": True}
    # A test run in the background would pass on that it ignores interrupts.
    options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen([*COMMAND, "--stay"], **options) as demo:
        try:
            line = next(line for line in demo.stdout if "The dashboard is at" in line)
            with Client(line.split()[-1], api_key="") as client:
                model = client.model("auto")
                labelled = model.metrics().labelled
                eventually(lambda: model.metrics().labelled > labelled + 2)
        finally:
            os.killpg(demo.pid, signal.SIGINT)  # as Ctrl-C does, to the server too
        output = line + demo.stdout.read()
    assert demo.returncode == 0
    assert_nothing_is_left(tmp_path, output)
