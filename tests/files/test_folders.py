import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.files.commands import learn, predict, refusal, run, write

WORDS = {"image": {"descriptors": [{"type": "words", "words": 4}]}}


@pytest.fixture(autouse=True)
def photos(client):
    random = np.random.default_rng(0)
    for label, colour in {"red": (200, 0, 0), "blue": (0, 0, 200)}.items():
        Path("photos", label, "more").mkdir(parents=True)
        for number in range(6):
            pixels = (random.integers(0, 50, (40, 40, 3)) + colour).astype(np.uint8)
            Image.fromarray(pixels).save(Path("photos", label, "more" * (number % 2), f"{number}.JPG"))
    for litter in ".DS_Store", "README.txt", "red/Thumbs.db", "red/._0.JPG":
        write("litter", f"photos/{litter}")
    write(Path("photos/red/0.JPG").read_bytes()[:700], "photos/red/cut.jpg")
    Path("photos/red/circle").symlink_to("..")


def test_a_folder_is_learned_once_and_its_unreadable_image_is_listed(client, name):
    report = json.loads(run("learn", name, "photos", "--json").stdout)
    assert (report["learned"], report["classes"]) == (12, 2)
    assert [each["file"] for each in report["unreadable_files"]] == ["photos/red/cut.jpg"]
    Path("photos").rename("moved")
    again = json.loads(run("learn", name, "moved", "--json").stdout)
    assert (again["learned"], again["duplicates"], again["unreadable"]) == (0, 12, 1)

    assert predict(name, "moved/blue/0.JPG")[0][:2] == ["0.JPG", "blue"]
    rows = predict(name, "moved")
    assert [label for _, label, _ in rows] == [id.split("/")[0] for id, _, _ in rows]
    scored = json.loads(run("evaluate", name, "moved", "--json").stdout)
    assert (len(rows), scored["labelled"], scored["accuracy"], scored["unreadable"]) == (12, 12, 1, 1)
    assert "none of its images" in refusal("predict", name, "moved/red/cut.jpg")


def test_one_image_needs_its_class(client, name):
    assert "--label" in refusal("learn", name, "photos/red/0.JPG")
    assert "--label" in refusal("learn", name, "photos/red/more")
    assert learn(name, "photos/red/0.JPG", "--label", "red")["learned"] == 1
    assert client.model(name).info().classes == ["red"]


def test_learn_builds_the_vocabulary_that_the_command_would(client, name):
    assert learn(name, "photos", "--spec", json.dumps(WORDS))["learned"] == 12
    other = client.create(name + "other", **WORDS)
    assert json.loads(run("vocabulary", other.name, "photos", "--json").stdout)["images"] == 12
    photo = "photos/red/0.JPG"
    assert other.features(photo).tolist() == client.model(name).features(photo).tolist()


def test_a_model_of_features_refuses_images(client, name):
    client.create(name)
    assert "takes features, not images" in refusal("learn", name, "photos")
