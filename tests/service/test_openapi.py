"""Schemathesis against a real server. FUZZ_EXAMPLES and FUZZ_SEED make a longer or another run."""

import os
import subprocess
import sys
from pathlib import Path

import jsonschema_rs
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.servers import RedisServer, Server

KEY = "admin-key-for-tests"
# A challenger's recipe is part of a spec, whose thousands of boundary cases are tried once, on making a model.
CONFIG = """
[[operations]]
include-name = "PUT /v1/models/{name}/challengers/{title}"
phases.coverage.enabled = false

[[operations]]
include-name = "DELETE /v1/keys/{id}"
generation.max-examples = 2  # each revocation takes a second
"""


def test_no_answer_is_a_5xx_or_contradicts_the_document(tmp_path):
    (tmp_path / "schemathesis.toml").write_text(CONFIG)
    # The hooks delete a thousand models, and SQLite would rewrite its file after each.
    with (
        RedisServer(tmp_path, "--appendonly", "no") as redis,
        Server(redis.url, "--accept-label-loss", key=KEY) as server,
    ):
        options = {
            "header": f"Authorization: Bearer {KEY}",
            "seed": os.environ.get("FUZZ_SEED", "0"),
            "max-examples": os.environ.get("FUZZ_EXAMPLES", "10"),
            "phases": "examples,coverage,fuzzing",
            "checks": "all",
            # A schema cannot state that columns are equally long, or fit the model's `dim`.
            # The hooks run the second check themselves.
            "exclude-checks": "positive_data_acceptance,negative_data_rejection",
            "generation-database": "none",
            "suppress-health-check": "all",
        }
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"]
        hooks = {
            "SCHEMATHESIS_HOOKS": "tests.service.fuzz_hooks",
            "PYTHONPATH": str(Path(__file__).parents[2]),
        }
        run = subprocess.run(
            command + [f"--{name}={value}" for name, value in options.items()],
            env=os.environ | hooks | {"NO_PROXY": "127.0.0.1", "AFTERLABEL_API_KEY": KEY},
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        print(run.stdout, run.stderr)
        assert run.returncode == 0
        families = text_string_to_metric_families(server.call("GET", "/metrics").body)
        answered = {
            (sample.labels["operation"], sample.labels["status"][0])
            for family in families
            for sample in family.samples
            if "operation" in sample.labels
        }
        operations = """predict predict_batch feedback_batch evaluate model_state issue_key
        retract roll_back merge_classes save_snapshot add_challenger promote_challenger review labelled_history"""
        for operation in operations.split():
            assert {(operation, "2"), (operation, "4")} <= answered
        assert not [each for each in answered if each[1] == "5"]
        assert '"ERROR"' not in server.log


@pytest.mark.parametrize(
    ("verb", "body"),
    [
        ("feedback", {"label": 1}),
        ("feedback", {"label": 1, "id": None, "features": None}),
        ("feedback", {"label": 1, "id": None, "features": [1]}),
        ("feedback", {"label": 1.5, "features": [1]}),
        ("feedback", {"label": "", "features": [1]}),
        ("feedback/batch", {"labels": [1], "ids": None}),
        ("feedback/batch", {"labels": [1], "ids": None, "weights": None, "features": [[1]]}),
        ("predict", {"features": []}),
        ("predict", {"features": [1e16]}),
        ("predict", {"features": "not base64"}),
        ("predict", {"features": {"indices": [1, 1], "values": [1, 1]}}),
        ("", {}),
        ("", {"classes": ["a"]}),
        ("", {"classes": ["a"], "new_classes": "allow"}),
        ("", {"classes": ["a", "a"]}),
        ("", {"classes": ["a", 1.5]}),
        ("", {"new_classes": "refuse"}),
    ],
)
def test_the_document_and_the_server_agree(server, name, verb, body):
    document = server.call("GET", "/openapi.json").body
    method, model = ("post", server.create(name)) if verb else ("put", server.model(name))
    operation = document["paths"][f"/v1/models/{{name}}/{verb}".rstrip("/")][method]
    schema = operation["requestBody"]["content"]["application/json"]["schema"]
    valid = jsonschema_rs.is_valid(schema | {"components": document["components"]}, body)
    assert valid == (model.call(method.upper(), verb, body).status < 300)
