import base64
import json
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from afterlabel import InvalidRequest, _batching, _wire
from afterlabel._inputs import scalar, vector


def decoded(text):
    return np.frombuffer(base64.b64decode(text), "<f4").tolist()


@settings(derandomize=True, deadline=None)
@given(st.lists(st.floats(width=32, allow_nan=False, allow_infinity=False), min_size=1, max_size=20))
def test_every_form_of_a_row_keeps_its_values(values):
    array = np.array(values)
    for form in (values, tuple(values), array[None], array.astype(">f4"), np.repeat(array, 2)[::2]):
        assert decoded(vector(form)) == values
    for form in (sparse.csr_matrix(array), sparse.coo_array(array)):
        sent = vector(form)
        dense = np.zeros(sent["dim"])
        dense[sent["indices"]] = sent["values"]
        assert dense.tolist() == values


def test_mixed_kinds_of_number():
    assert decoded(vector([True, Decimal("0.5"), 2**70, np.int8(3)])) == [1, 0.5, 2**70, 3]


def test_repeated_sparse_entries_add_up_and_the_callers_matrix_is_untouched():
    matrix = sparse.csr_matrix(([1.0, 2.0, 4.0], [2, 0, 2], [0, 3]), shape=(1, 5))
    assert vector(matrix) == {"indices": [0, 2], "values": [2, 5], "dim": 5}
    assert matrix.indices.tolist() == [2, 0, 2]


@pytest.mark.parametrize(
    ("features", "cause"),
    [
        ([1, 1e300], "entry 1 is 1e.300, too large for float32"),
        ([10**400], "too large for float32"),
        ([1, None], "entry 1 is None"),
        ([1, "2"], "entry 1 is '2'"),
        ([1j], "entry 0 is 1j"),
        (None, "None"),
        ([0, np.nan], "entry 1 is nan"),
        ([[1], [2, 3]], "flat list"),
        (np.eye(2), r"shape \(2, 2\)"),
        (sparse.eye(2), r"shape \(2, 2\)"),
        ({"age": 3}, "indices"),
        ({"indices": [4], "values": [1e300]}, "too large"),
    ],
)
def test_bad_features_name_the_cause(features, cause):
    with pytest.raises(InvalidRequest, match=cause) as caught:
        vector(features)
    assert (caught.value.code, caught.value.status) == ("invalid_features", None)


@pytest.mark.parametrize("label", [None, np.nan, [1], np.eye(2), b"cat"])
def test_bad_labels(label):
    with pytest.raises(InvalidRequest, match="label"):
        scalar(label, "label")


@pytest.mark.parametrize("features", [np.ones((40, 65_536)), sparse.csr_array(np.full((40, 9_000), 1 / 3))])
def test_wide_rows_are_cut_by_size(features):
    batches = list(_batching.Table({"features": features}))
    assert len(batches) > 1
    assert [row for batch in batches for row in batch.rows] == list(range(40))
    assert max(len(_wire.encode(batch.columns)) for batch in batches) < 5 << 20


def sent_rows(batches):
    rows = []
    for batch in batches:
        features = json.loads(_wire.encode(batch.columns))["features"]
        data = base64.b64decode(features["values"])
        palette = np.array(features.get("palette", ()), "<f4")
        values = palette[np.frombuffer(data, np.uint8)] if len(palette) else np.frombuffer(data, "<f4")
        rows.append(values.reshape(-1, features["dim"]))
    return np.concatenate(rows)


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.floats(width=32, allow_nan=False, allow_infinity=False), min_size=1, max_size=6),
    st.floats(width=32, allow_nan=False, allow_infinity=False),
)
def test_a_matrix_keeps_every_bit(common, rare):
    matrix = np.random.default_rng(0).choice(np.array(common, "<f4"), (700, 100))
    matrix[-1, -1] = rare
    assert sent_rows(_batching.Table({"features": matrix})).tobytes() == matrix.tobytes()


@pytest.mark.parametrize(
    "scaled", [lambda x: x, lambda x: x / 255, lambda x: (x / 255 - 0.286) / 0.353, lambda x: x > 9]
)
def test_pixels_travel_as_a_byte_each(scaled):
    matrix = scaled(np.random.default_rng(0).integers(0, 256, (5000, 784), np.uint8))
    batches = list(_batching.Table({"features": matrix}))
    assert sum(len(_wire.encode(batch.columns)) for batch in batches) < 1.4 * matrix.size
    assert np.array_equal(sent_rows(batches), matrix.astype("<f4"))


def test_an_iterator_that_outlasts_a_matrix_is_refused():
    with pytest.raises(InvalidRequest, match="features ended after 3 rows"):
        next(iter(_batching.Table({"features": np.eye(3), "labels": iter("abcd")})))


def test_a_matrix_is_cut_in_a_thread_that_outlives_the_main_one():
    program = """if True:
        import threading, numpy
        from afterlabel._batching import Table
        def late():
            threading.main_thread().join()
            print(len(list(Table({"features": numpy.ones((25_000, 1))}))))
        threading.Thread(target=late).start()
    """
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "3"


def test_an_iterator_that_ends_early_is_refused():
    with pytest.raises(InvalidRequest, match="labels ended after 2 rows"):
        list(_batching.Table({"features": np.eye(3), "labels": iter("ab")}))


def test_a_column_of_labels_is_read_by_row():
    (batch,) = _batching.Table({"labels": np.array([[1], [2]])})
    assert json.loads(_wire.encode(batch.columns)) == {"labels": [1, 2]}
