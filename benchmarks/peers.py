"""The services that a team would write instead: a library behind FastAPI, answering our two routes.

Each gets the server that we get (uvicorn, uvloop, httptools, no access log, a frozen garbage collector), and
`async` routes, which spare it the thread pool. They keep no metrics and do not recognise a retry.
"""

import gc
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

import msgspec
import numpy as np
import uvicorn
from fastapi import FastAPI, Request, Response
from pydantic import BaseModel
from redis.asyncio import Redis

from tests.servers import free_port

CLASSES, DIM = 10, 784


class Learner(Protocol):
    async def predict(self, id: str, features: list[float]) -> int | None: ...

    async def feedback(self, id: str, label: int) -> int | None:
        """Learn the label, and return what was predicted for the id."""


class Nothing:
    async def predict(self, id: str, features: list[float]) -> None:
        return None

    async def feedback(self, id: str, label: int) -> None:
        return None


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


class WeightsInRedis:
    """A perceptron that reads its weights for each call and writes them back after a mistake.

    It takes no lock. That favours its speed, and lets concurrent updates overwrite each other.
    """

    def __init__(self, url: str) -> None:
        self.redis = Redis.from_url(url)

    @staticmethod
    def weights(stored: bytes | None) -> Any:
        return np.frombuffer(stored or bytes(4 * CLASSES * DIM), np.float32).reshape(CLASSES, DIM)

    async def predict(self, id: str, features: list[float]) -> int:
        x = np.array(features, np.float32)
        predicted = int((self.weights(await self.redis.get("weights")) @ x).argmax())
        await self.redis.set(f"pending:{id}", bytes([predicted]) + x.tobytes())
        return predicted

    async def feedback(self, id: str, label: int) -> int:
        reads = self.redis.pipeline(transaction=False).getdel(f"pending:{id}").get("weights")
        pending, stored = await reads.execute()
        x, weights = np.frombuffer(pending[1:], np.float32), self.weights(stored)
        if (guess := (weights @ x).argmax()) != label:
            weights = weights.copy()
            weights[label] += x
            weights[guess] -= x
            await self.redis.set("weights", weights.tobytes())
        return int(pending[0])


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


def tuned_app(learner: Learner) -> FastAPI:
    """Raw routes with our JSON codec, to show how much of a lead is owed to parsing alone."""
    app = FastAPI()
    questions = msgspec.json.Decoder(msgspec.defstruct("Question", [("id", str), ("features", list[float])]))
    labels = msgspec.json.Decoder(msgspec.defstruct("Feedback", [("id", str), ("label", int)]))

    def answer(**fields: object) -> Response:
        return Response(msgspec.json.encode(fields), media_type="application/json")

    async def predict(request: Request) -> Response:
        body = questions.decode(await request.body())
        return answer(id=body.id, label=await learner.predict(body.id, body.features))

    async def feedback(request: Request) -> Response:
        body = labels.decode(await request.body())
        return answer(id=body.id, correct=await learner.feedback(body.id, body.label) == body.label)

    app.add_route("/v1/models/bench/predict", predict, ["POST"])
    app.add_route("/v1/models/bench/feedback", feedback, ["POST"])
    return app


APPS: dict[str, Callable[..., FastAPI]] = {
    "nothing": lambda: usual_app(Nothing()),
    "vowpal-wabbit": lambda: usual_app(VowpalWabbit()),
    "vowpal-wabbit-tuned": lambda: tuned_app(VowpalWabbit()),
    "river": lambda: usual_app(River()),
    "weights-in-redis": lambda url: usual_app(WeightsInRedis(url)),
}


@contextmanager
def serving(name: str, *arguments: str) -> Iterator[str]:
    """Run a peer in a process of its own, and yield the URL of its model."""
    port = free_port()
    command = [sys.executable, "-m", "benchmarks.peers", name, str(port), *arguments]
    with subprocess.Popen(command, cwd=Path(__file__).parents[1]) as process:
        try:
            deadline = time.monotonic() + 60
            while not _listening(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{name} did not start. scripts/benchmark installs what it needs.")
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}/v1/models/bench"
        finally:
            process.kill()


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _serve(name: str, port: str, *arguments: str) -> None:
    app = APPS[name](*arguments)
    gc.freeze()
    uvicorn.run(app, port=int(port), loop="uvloop", http="httptools", access_log=False, log_level="warning")


if __name__ == "__main__":
    _serve(*sys.argv[1:])
