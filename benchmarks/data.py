"""The public data sets that benchmarks read. None of them ships with the project."""

import gzip
import tarfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix
from sklearn.datasets import load_svmlight_file

from afterlabel_server.learners import LEARNERS


class MissingData(Exception):
    """A data set is not where the command line said."""


@dataclass(frozen=True)
class Examples:
    """Rows, dense or sparse, with their labels. Index it as an array to cut or reorder it."""

    rows: NDArray[Any] | csr_matrix
    labels: NDArray[Any]

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, which: Any) -> "Examples":
        return Examples(self.rows[which], self.labels[which])

    def shuffled(self, seed: int = 0) -> "Examples":
        return self[np.random.default_rng(seed).permutation(len(self))]


@dataclass(frozen=True)
class Data:
    folder: Path | None
    fashion_folder: Path
    scratch: Path
    plots: Path | None = None
    learners: tuple[str, ...] = tuple(LEARNERS)  # those that a benchmark of every learner takes

    def fashion_mnist(self, rows: int | None = None) -> tuple[NDArray[np.float64], list[int]]:
        images = self.fashion("train", rows)
        return images.rows, images.labels.tolist()

    def fashion(self, part: str, rows: int | None = None) -> Examples:
        """The first images of `train` or `t10k`, as pixels / 255 (Xiao, Rasul and Vollgraf, 2017)."""
        pixels = self._idx(f"{part}-images-idx3-ubyte.gz", header=16).reshape(-1, 28 * 28)
        labels = self._idx(f"{part}-labels-idx1-ubyte.gz", header=8)
        return Examples(pixels[:rows] / 255, labels[:rows].astype(int))

    def libsvm(self, name: str) -> tuple[csr_matrix, list[int]]:
        """A table from Chang and Lin's LIBSVM collection."""
        rows, labels = load_svmlight_file(self._table_path(name))
        return rows, labels.astype(int).tolist()

    def table(self, name: str) -> Examples:
        """Dense rows of a LIBSVM table, or of optdigits (Alpaydin and Kaynak, 1998)."""
        if name.startswith("optdigits"):
            cells = np.loadtxt(
                self._table_path(name), delimiter=",", comments="Block"
            )  # some copies have a heading
            return Examples(cells[:, :-1], cells[:, -1].astype(int))
        rows, labels = self.libsvm(name)
        return Examples(rows.toarray(), np.array(labels))

    def arrays(self, name: str, rows: str = "X", labels: str = "y") -> Examples:
        """Two arrays of `name`.npz under --data, with each row flattened."""
        if self.folder is None or not (path := self.folder / f"{name}.npz").is_file():
            raise MissingData(f"give --data, a folder that holds {name}.npz.")
        with np.load(path) as held:
            return Examples(held[rows].reshape(len(held[labels]), -1).astype(float), held[labels].astype(int))

    def _table_path(self, name: str) -> Path:
        path = self.unpacked("tables") / name
        if not path.is_file():
            raise MissingData(f"the tables hold no file {name}. Add it from the LIBSVM or UCI collection.")
        return path

    def unpacked(self, name: str) -> Path:
        """The folder `name` under --data, or else the one inside `name`.tar.gz, unpacked for this run."""
        if self.folder is None:
            raise MissingData(f"give --data, a folder that holds {name}/ or {name}.tar.gz.")
        if (self.folder / name).is_dir():
            return self.folder / name
        archive = self.folder / f"{name}.tar.gz"
        if not archive.is_file():
            raise MissingData(f"{self.folder} holds neither {name}/ nor {archive.name}. Check --data.")
        target = self.scratch / name
        if not target.exists():
            with tarfile.open(archive) as members:
                members.extractall(target, filter="data")
        (top,) = target.iterdir()
        return top

    def _idx(self, name: str, header: int) -> NDArray[np.uint8]:
        path = self.fashion_folder / name
        if not path.is_file():
            raise MissingData(
                f"{path} is missing. Install Debian's dataset-fashion-mnist, or give --fashion-mnist."
            )
        return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header)
