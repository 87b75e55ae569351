"""The services that a team would write instead: a library behind FastAPI, answering our two routes.

Each gets the server that we get (uvicorn, uvloop, httptools, no access log, a frozen garbage collector), and
`async` routes, which spare it the thread pool. They keep no metrics and do not recognise a retry.
"""

import gc
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol

import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel

from benchmarks.service import Running
from tests.servers import free_port

CLASSES = 10


class Learner(Protocol):
    async def predict(self, id: str, features: list[float]) -> int | None: ...

    async def feedback(self, id: str, label: int) -> int | None:
        """Learn the label, and return what was predicted for the id."""


class VowpalWabbit:
    """Takes the non-zero features as pairs, which is faster than its text format."""

    def __init__(self) -> None:
        from vowpalwabbit import Workspace

        self.model = Workspace(f"--oaa {CLASSES} --quiet")
        self.pending: dict[str, tuple[Any, int]] = {}

    async def predict(self, id: str, features: list[float]) -> int:
        example = self.model.example({"x": [pair for pair in enumerate(features) if pair[1]]})
        predicted: int = self.model.predict(example) - 1  # its classes start at 1
        self.pending[id] = example, predicted
        return predicted

    async def feedback(self, id: str, label: int) -> int:
        example, predicted = self.pending.pop(id)
        example.set_label_string(str(label + 1))
        example.set_test_only(False)  # an example made without a label is otherwise never learned
        self.model.learn(example)
        self.model.finish_example(example)
        return predicted


class River:
    """Takes the non-zero features only, since its cost grows with the size of the dict."""

    def __init__(self) -> None:
        from river import linear_model, multiclass

        self.model = multiclass.OneVsRestClassifier(linear_model.Perceptron())
        self.pending: dict[str, tuple[dict[int, float], int | None]] = {}

    async def predict(self, id: str, features: list[float]) -> int | None:
        x = {index: value for index, value in enumerate(features) if value}
        predicted: int | None = self.model.predict_one(x)
        self.pending[id] = x, predicted
        return predicted

    async def feedback(self, id: str, label: int) -> int | None:
        x, predicted = self.pending.pop(id)
        self.model.learn_one(x, label)
        return predicted


class Question(BaseModel):
    id: str
    features: list[float]


class Prediction(BaseModel):
    id: str
    label: int | None


class Feedback(BaseModel):
    id: str
    label: int


class Outcome(BaseModel):
    id: str
    correct: bool


def usual_app(learner: Learner) -> FastAPI:
    """FastAPI as its documentation teaches it, with pydantic models in and out."""
    app = FastAPI()

    @app.post("/v1/models/bench/predict")
    async def predict(body: Question) -> Prediction:
        return Prediction(id=body.id, label=await learner.predict(body.id, body.features))

    @app.post("/v1/models/bench/feedback")
    async def feedback(body: Feedback) -> Outcome:
        return Outcome(id=body.id, correct=await learner.feedback(body.id, body.label) == body.label)

    return app


def floor_app(folder: str) -> Callable[..., Any]:
    """The least that a durable round can cost: bare uvicorn reads both requests, and syncs the second to disk."""
    log = os.open(Path(folder, "log"), os.O_WRONLY | os.O_CREAT | os.O_APPEND)

    async def app(scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] != "http":
            return
        while (message := await receive()).get("more_body"):
            pass
        if scope["path"].endswith("/feedback"):
            os.write(log, message["body"])
            os.fsync(log)
        await send({"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"2")]})
        await send({"type": "http.response.body", "body": b"{}"})

    return app


APPS: dict[str, Callable[[str], Any]] = {
    "vowpal-wabbit": lambda folder: usual_app(VowpalWabbit()),
    "river": lambda folder: usual_app(River()),
    "floor": floor_app,
}


@contextmanager
def serving(name: str) -> Iterator[Running]:
    """Run a peer in a process of its own. Its one model is called `bench`."""
    port = free_port()
    command = [sys.executable, "-m", "benchmarks.peers", name, str(port)]
    with (
        TemporaryDirectory() as folder,
        subprocess.Popen([*command, folder], cwd=Path(__file__).parents[1]) as process,
    ):
        try:
            deadline = time.monotonic() + 60
            while not _listening(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{name} did not start. scripts/benchmark installs what it needs.")
                time.sleep(0.05)
            yield Running(f"http://127.0.0.1:{port}", {"server": process.pid})
        finally:
            process.kill()


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _serve(name: str, port: str, folder: str) -> None:
    app = APPS[name](folder)
    gc.freeze()
    uvicorn.run(app, port=int(port), loop="uvloop", http="httptools", access_log=False, log_level="warning")


if __name__ == "__main__":
    _serve(*sys.argv[1:])
