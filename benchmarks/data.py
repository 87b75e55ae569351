"""The public data sets that benchmarks read. None of them ships with the project."""

import gzip
import tarfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix
from sklearn.datasets import load_svmlight_file


class MissingData(Exception):
    """A data set is not where the command line said."""


@dataclass(frozen=True)
class Data:
    folder: Path | None
    fashion_folder: Path
    scratch: Path

    def fashion_mnist(self, rows: int | None = None) -> tuple[NDArray[np.float64], list[int]]:
        """The first training images in file order, as pixels / 255 (Xiao, Rasul and Vollgraf, 2017)."""
        pixels = self._idx("train-images-idx3-ubyte.gz", header=16).reshape(-1, 28 * 28)
        labels = self._idx("train-labels-idx1-ubyte.gz", header=8)
        return pixels[:rows] / 255, labels[:rows].tolist()

    def libsvm(self, name: str) -> tuple[csr_matrix, list[int]]:
        """A table from Chang and Lin's LIBSVM collection."""
        path = self.unpacked("tables") / name
        if not path.is_file():
            raise MissingData(f"the tables hold no file {name}. Add it from the LIBSVM collection.")
        rows, labels = load_svmlight_file(path)
        return rows, labels.astype(int).tolist()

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
