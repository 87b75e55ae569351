import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from sklearn.metrics import roc_auc_score

from afterlabel import Client
from examples import cars, faces


@pytest.fixture
def local(tmp_path):
    with Client.local(str(tmp_path / "models.db")) as client:
        yield client


def street(rng, height, width, places=()):
    pixels = rng.integers(110, 140, (height, width), np.uint8)
    for top, left in places:
        pixels[top + 14 : top + 30, left + 8 : left + 92] = 230
        pixels[top + 4 : top + 14, left + 30 : left + 70] = 200
        pixels[top + 28 : top + 38, left + 18 : left + 30] = 10
        pixels[top + 28 : top + 38, left + 70 : left + 82] = 10
    return Image.fromarray(pixels)


def test_drawn_cars_are_found(local, tmp_path):
    rng, truth = np.random.default_rng(0), [[(21, 42)], [(10, -3), (31, 118)], []]
    for folder in "TrainImages", "TestImages":
        (tmp_path / folder).mkdir()
    for n in range(30):
        street(rng, 40, 100, [rng.integers(-2, 3, 2)]).save(tmp_path / f"TrainImages/pos-{n}.pgm")
        street(rng, 40, 100, [(0, 50)][: n % 2]).save(tmp_path / f"TrainImages/neg-{n}.pgm")
    for n, places in enumerate(truth):
        street(rng, 80, 220, places).save(tmp_path / f"TestImages/test-{n}.pgm")
    (tmp_path / "trueLocations.txt").write_text("0: (21,42)\n1: (10,-3) (31,118)\n2:\n\n")
    figures = cars.find_cars(local, tmp_path, tmp_path / "cars.png")
    assert figures == {"cars": 3, "found": 3, "recall at equal error": 1}
    assert (np.asarray(Image.open(tmp_path / "cars.png")) == (0, 255, 0)).all(axis=2).any()


def test_a_car_is_found_once_and_only_inside_the_ellipse():
    found = [(5, 8, 20), (4, 11, 0), (3, 0, 26), (2, 0, 25), (1, 0, 0)]
    assert list(cars.judge(found, [(0, 0)])) == [False, False, False, True, False]


def test_one_threshold_serves_every_scene():
    found = [[(3, 0, 0), (2, 90, 90)], [(1, 0, 0)]]
    assert cars.equal_error(found, [[(0, 0)], [(0, 0)]]) == [[(0, 0, True), (90, 90, False)], []]


def portraits(rng, count):
    labels, patches = np.arange(count) % 2, rng.integers(60, 200, (count, 19, 19), np.uint8)
    for part in np.s_[4:7, 3:8], np.s_[4:7, 11:16], np.s_[13:15, 5:14]:
        patches[(labels == 1, *part)] -= 40
    return patches, labels


def test_the_cascade_skips_stumps_and_keeps_the_model_s_sums(local, tmp_path):
    rng = np.random.default_rng(0)
    patches, labels = portraits(rng, 200)
    model = faces.train(local, patches, labels)
    figures, vectors = faces.find_faces(model, patches[1::2], *portraits(rng, 100), tmp_path / "faces.png")
    assert min(figures["ROC area with every stump"], figures["ROC area of the cascade"]) > 0.9
    assert 0.2 < figures["share of stumps skipped"] < 0.7  # half of the patches are faces, which need all
    assert (np.asarray(Image.open(tmp_path / "faces.png")) == (0, 255, 0)).all(axis=2).any()

    own = vectors[1::2]
    stages = faces.build_cascade(model, own)
    reached, sums = faces.run_cascade(stages, own)
    assert (reached == len(faces.STAGE_ENDS)).all()
    served = np.array(model.predict_many(own, scores=True).scores)[:, 1]
    assert sums + model.state()["bias"][1] == pytest.approx(served, abs=1e-4)


@given(st.lists(st.tuples(st.integers(-3, 3), st.integers(0, 1)), max_size=20))
def test_roc_area_counts_ties_as_scikit_learn_does(pairs):
    scores, labels = np.array([(0, 0), (0, 1), *pairs]).T
    assert faces.roc_area(scores, labels) == pytest.approx(roc_auc_score(labels, scores))
