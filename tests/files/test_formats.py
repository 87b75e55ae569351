import csv
import json
import pickle
import uuid
from pathlib import Path

import duckdb
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from afterlabel import NotFound
from afterlabel_server.cli.files import text
from tests.files.commands import CLEAN, X, Y, learn, predict, refusal, run, write

EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
BODY = CLEAN.partition("\n")[2]
ROWS = list(zip(X.tolist(), Y.tolist(), strict=True))
LIBSVM = "".join(f"+{y} 1:{a} 2:{b} 3:{c} # note\r\n" for (a, b, c), y in ROWS)


def holds_the_table(model):
    history = model.history()
    features = history.X if isinstance(history.X, np.ndarray) else history.X.toarray()
    return np.array_equal(features, X.astype(np.float32)) and history.y.tolist() == Y.tolist()


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


TEXTS = {
    "clean.csv": (CLEAN,),
    "tabs.tsv": (CLEAN.replace(",", "\t"),),
    "european.csv": (EUROPEAN,),
    "excel.csv": ("\ufeffSales, by region;;;\n\n" + EUROPEAN.replace("\n", "\r\n;;;\r\n\r\n"),),
    "titles.csv": ("Measured in 2026\nUnit:,mm\n\n" + CLEAN.replace("label", " LABEL "),),
    "quoted.csv": ('"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1],),
    "wide.txt": (CLEAN.encode("utf-16"),),
    "trailing.csv": (CLEAN.replace("\n", ",\n"),),
    "indexed.csv": ("".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),),
    "named.csv": (CLEAN.replace("label", "Class"), "--label", "class"),
    "bare.data": (BODY, "--label", "last"),
    "bare-european.csv": (EUROPEAN.partition("\n")[2], "--label", "4"),
    "spaces.txt": (BODY.replace(",", " "), "--label", "last"),
    "columns.jsonl": (lines({"a": a, "b": b, "c": c, "label": y} for (a, b, c), y in ROWS),),
    "vectors": (lines({"features": x, "label": y, "version": 1} for x, y in ROWS),),
    "sparse.ndjson": (lines({"x": {"indices": [2, 1, 0], "values": x[::-1]}, "label": y} for x, y in ROWS),),
    "libsvm": (LIBSVM,),
}


@pytest.mark.parametrize("file", TEXTS)
def test_every_text_gives_the_same_examples(client, name, file):
    content, *options = TEXTS[file]
    learn(name, write(content, file), "--no-shuffle", *options)
    assert holds_the_table(client.model(name))


@pytest.mark.parametrize("columns", ["*", "[a, b, c] AS embedding, label"])
def test_parquet_with_a_name_that_looks_like_a_pattern(client, name, columns):
    duckdb.sql(f"SELECT {columns} FROM '{write(CLEAN)}'").write_parquet("plain")
    Path("part=1").mkdir()
    path = Path("plain").rename("part=1/it's [a]*?.parquet")
    write("not Parquet", "part=1/it's abc.parquet")
    learn(name, path, "--no-shuffle")
    assert holds_the_table(client.model(name))


def test_arrays(client, name):
    np.savez_compressed("both.npz", X=np.asfortranarray(X), y=Y, names=np.array([{}], object))
    np.save("x.npy", X.reshape(60, 3, 1))
    np.save("y.npy", Y)
    np.save("joined.npy", np.c_[X, Y])
    for file, *options in ["both.npz"], ["x.npy", "--labels", "y.npy"], ["joined.npy", "--label", "last"]:
        learn(name + file, file, "--no-shuffle", *options)
        assert holds_the_table(client.model(name + file))
    assert "--labels y.npy" in refusal("learn", name, "x.npy")
    np.savez("other.npz", train=X, y=Y[1:])
    assert "--features. The arrays are 'train', 'y'" in refusal("learn", name, "other.npz")
    assert "shape (59,), but there are 60 rows" in refusal("learn", name, "other.npz", "--features", "train")


def test_nothing_is_unpickled(name):
    class Touch:
        def __reduce__(self):
            return open, ("touched", "w")

    np.save("objects.npy", np.array([[Touch()]]))
    np.savez("objects.npz", X=X, y=np.array([Touch()] * 60))
    for file in "objects.npy", "objects.npz", write(pickle.dumps(Touch()), "pickle.npy"):
        assert "never read" in refusal("learn", name, file)
    assert not Path("touched").exists()


def test_libsvm_rows_without_features_and_indices_from_zero(client, name):
    learn(name, write("-1 \n-1\n+1 qid:3 2:0.5\n", "w1a"), "--no-shuffle")
    assert client.model(name).history().X.toarray().tolist() == [[0, 0], [0, 0], [0, 0.5]]
    assert "--zero-based" in refusal("learn", name, write("1 0:3\n", "zero"))
    learn(name, "zero", "--zero-based")
    assert client.model(name).history().X.toarray()[-1].tolist() == [3, 0]


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("t.csv", CLEAN + "\n1,x,3,0\n", "row 63, column 'b': 'x' is not a number"),
        ("t.csv", CLEAN + "1,,3,0\n", "row 62, column 'b': the cell is empty"),
        ("t.csv", CLEAN + "1,2,nan,0\n", "row 62, column 'c': nan is not a finite"),
        ("t.csv", CLEAN + "1,2,1e99,0\n", "row 62, column 'c'"),
        ("t.csv", CLEAN + "1,2,3,\n", "row 62, column 'label': the label is missing"),
        ("t.csv", CLEAN + "1,2,3\n", "row 62 has 3 cells"),
        ("t.csv", CLEAN + "1,2,3,4,5\n", "row 62 has 5 cells"),
        ("t.csv", CLEAN + '1,2,3,"open\n1,2,3,0\n', "row 62: unexpected end"),
        ("t.csv", EUROPEAN + "1.234;2;3;0\n", "row 62, column 'a': '1.234' is not a number here"),
        ("t.csv", 'a,b,label\n"1,234",2,x\n', "--decimal ','"),
        ("t.csv", CLEAN.replace("label", "kind"), "The columns are 'a', 'b', 'c', 'kind'"),
        ("t.csv", "a,a,label\n1,2,x\n", "'a' more than once"),
        ("t.csv", "id,a,label\n7,1,x\n8,2,x\n7,3,x\n", "rows 2 and 4 have the id '7'"),
        ("t.csv", "a,label\n1,café\n".encode("cp1252"), "--encoding cp1252"),
        ("t.csv", "a,label\n", "no examples"),
        ("t.csv", "", "no rows"),
        ("t.jsonl", '{"a": 1, "label": 1}\n\n{"label": 1}\n', "row 3, column 'a': the cell is empty"),
        ("t.jsonl", '{"a": 1, "label": 1}\n{"a": 1,\n', "row 2 is not JSON"),
        ("t.jsonl", '{"x": [1], "label": 1}\n{"x": [1, 2], "label": 1}\n', "row 2 has 2 features"),
        ("t", LIBSVM + "1 2:x\n", "row 61, column '2'"),
        ("t", LIBSVM + "1 2:1 2:1\n", "row 61"),
        ("t.parquet", "PAR1", "t.parquet"),
        ("t.npz", "PK", "not a whole .npz"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_bad_file_is_named_by_place_and_makes_no_model(client, name, monkeypatch, file, content, message):
    monkeypatch.setattr(text, "BLOCK_ROWS", 7)
    assert message in refusal("learn", name, write(content, file))
    with pytest.raises(NotFound):
        client.model(name)


def test_a_class_may_be_called_label(client, name):
    learn(name, write("x,kind\n1,box\n2,label\n3,box\n"), "--label", "last", "--no-shuffle")
    assert client.model(name).history().y.tolist() == ["box", "label", "box"]


def test_columns_are_found_by_name(client, name):
    learn(name, write(CLEAN))
    assert client.model(name).info().columns == ["a", "b", "c"]
    turned = write(
        "label,C,note,a,b\n" + "".join(f"{y},{c},hm,{a},{b}\n" for (a, b, c), y in ROWS), "turned.csv"
    )
    assert predict(name, turned) == predict(name, "table.csv")
    assert "'note'" in run("predict", name, turned).stderr
    assert learn(name, turned)["duplicates"] == 60
    assert "needs 'b'" in refusal("evaluate", name, write("a,c,label\n1,2,0\n"))


@settings(max_examples=25)
@given(
    labels=st.lists(st.text('ab,;.\t"\n é#', max_size=6).map("<{}>".format), min_size=1, max_size=12),
    delimiter=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
    block=st.integers(3, 9),
)
def test_any_text_survives_quoting_and_the_cut_into_blocks(client, labels, delimiter, quoting, block):
    with open("any.csv", "w", newline="", encoding="utf-8") as file:
        rows = [["label", "x"], *([label, row + 0.5] for row, label in enumerate(labels))]
        csv.writer(file, delimiter=delimiter, quoting=quoting).writerows(rows)
    name = uuid.uuid4().hex
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "BLOCK_ROWS", block)
        learn(name, "any.csv", "--no-shuffle", "--delimiter", delimiter)
    history = client.model(name).history()
    assert history.y.tolist() == labels
    assert history.X.ravel().tolist() == [row + 0.5 for row in range(len(labels))]
