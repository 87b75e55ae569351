"""Our model and the two peers behind one interface, all in this process."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from afterlabel_server.features.packed import Packed, pack_dense, pack_sparse
from afterlabel_server.model import checkpoint
from afterlabel_server.model.entries import Example, Labelled
from afterlabel_server.model.model import Model
from afterlabel_server.model.spec import Spec
from benchmarks.data import Examples


class Contender(ABC):
    @abstractmethod
    def encode(self, row: Any) -> Any:
        """A dense or sparse row in the form that `predict` and `learn` take."""

    @abstractmethod
    def predict(self, x: Any) -> Any: ...

    @abstractmethod
    def learn(self, x: Any, y: int) -> Any: ...

    def confident(self, x: Any) -> tuple[Any, float | None]:
        """The answer, and its probability if that is measured."""
        return self.predict(x), None

    def step(self, x: Any, y: int) -> Any:
        """Learn an example, and return the answer from just before."""
        answer = self.predict(x)
        self.learn(x, y)
        return answer

    def encoded(self, examples: Examples) -> Iterator[tuple[Any, int]]:
        return zip(map(self.encode, examples.rows), examples.labels.tolist(), strict=True)

    def answers(self, examples: Examples) -> NDArray[Any]:
        """Learn the examples in order, answering each before its label is known."""
        return np.array([self.step(x, y) for x, y in self.encoded(examples)], object)

    def hits(self, examples: Examples) -> NDArray[np.bool_]:
        return self.answers(examples) == examples.labels

    def test(self, examples: Examples) -> float:
        """Accuracy, with nothing learned."""
        return float(np.mean([self.predict(x) == y for x, y in self.encoded(examples)]))


class Ours(Contender):
    """The keywords are the spec's. With none it is the model that `{}` makes."""

    def __init__(self, **spec: Any) -> None:
        self.model = Model(Spec.model_validate(spec))

    def encode(self, row: Any) -> Packed:
        if issparse(row):
            return pack_sparse(row.indices, row.data, row.shape[1], "features")
        return pack_dense(row, "features")

    def predict(self, x: Packed) -> Any:
        return self.confident(x)[0]

    def confident(self, x: Packed) -> tuple[Any, float | None]:
        answer = self.model.answer(x)
        if answer is None:
            return None, None
        confidence = None if answer.probabilities is None else float(answer.probabilities[answer.choice])
        return self.model.labels[answer.choice], confidence

    def learn(self, x: Packed, y: int) -> Any:
        (outcome,) = self.model.apply(Labelled(0, None, [Example(None, x, y, 1.0, False, None)]))
        return outcome.predicted

    # Feedback with no earlier prediction is scored first, so a separate `predict` would only cost time.
    step = learn

    def state_bytes(self) -> int:
        return len(checkpoint.encode(self.model.state()))


class VowpalWabbit(Contender):
    """`--oaa` with its defaults. Unlike the others, it has to be told the classes."""

    def __init__(self, labels: NDArray[Any]) -> None:
        from vowpalwabbit import Workspace

        self.classes = np.unique(labels).tolist()
        self.numbers = {label: number for number, label in enumerate(self.classes, 1)}
        self.model = Workspace(f"--oaa {len(self.classes)} --quiet")

    def encode(self, row: Any) -> dict[str, list[tuple[int, float]]]:
        indices = row.indices if issparse(row) else row.nonzero()[0]
        values = row.data if issparse(row) else row[indices]
        return {"x": list(zip(indices.tolist(), values.tolist(), strict=True))}

    def predict(self, x: Any) -> Any:
        example = self.model.example(x)
        number = self.model.predict(example)
        self.model.finish_example(example)
        return self.classes[number - 1]

    def learn(self, x: Any, y: int) -> None:
        example = self.model.example(x)
        example.set_label_string(str(self.numbers[y]))
        example.set_test_only(False)  # an example made without a label is otherwise never learned
        self.model.learn(example)
        self.model.finish_example(example)


class River(Contender):
    """`StandardScaler | OneVsRest(LogisticRegression)`. Dense rows keep their zeros, which the scaler needs."""

    def __init__(self) -> None:
        from river import linear_model, multiclass, preprocessing

        one_vs_rest = multiclass.OneVsRestClassifier(linear_model.LogisticRegression())
        self.model = preprocessing.StandardScaler() | one_vs_rest

    def encode(self, row: Any) -> dict[int, float]:
        if issparse(row):
            return dict(zip(row.indices.tolist(), row.data.tolist(), strict=True))
        return dict(enumerate(row.tolist()))

    def predict(self, x: Any) -> Any:
        return self.model.predict_one(x)

    def learn(self, x: Any, y: int) -> None:
        self.model.learn_one(x, y)


class RiverPerceptron(River):
    """One-vs-rest `Perceptron`. Leaving out the zeros makes it faster and no worse."""

    def __init__(self, zeros: bool) -> None:
        from river import linear_model, multiclass

        self.zeros = zeros
        self.model = multiclass.OneVsRestClassifier(linear_model.Perceptron())

    def encode(self, row: Any) -> dict[int, float]:
        return {index: value for index, value in super().encode(row).items() if value or self.zeros}


def peers(examples: Examples) -> dict[str, Contender]:
    return {"Vowpal Wabbit": VowpalWabbit(examples.labels), "River": River()}
