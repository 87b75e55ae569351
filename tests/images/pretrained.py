"""Tests of real networks. They need the `embeddings` extra and a download, so they run only by name:

pytest tests/images/pretrained.py
"""

import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import transformers
from huggingface_hub import snapshot_download
from safetensors.torch import load_file, save_file

from afterlabel_server.features.images.embedding import FILES
from afterlabel_server.features.images.extract import extract, pin
from afterlabel_server.problems import Problem
from tests.images.pictures import cosine, saved, scene, spec_of, vector

NAME = "facebook/dinov2-small"


def pinned(**params):
    return pin(spec_of({"type": "embedding", **params}))


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(snapshot_download(NAME, allow_patterns=FILES), tmp_path / "model")


def test_a_name_is_pinned_to_a_commit_once():
    spec = pinned()
    assert re.fullmatch("[0-9a-f]{40}", spec.descriptors[0].revision)
    assert spec.descriptors[0].precision != "auto"
    assert pin(spec) == spec


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_the_vector_is_that_of_plain_transformers(precision):
    image = scene(size=(224, 224))
    pixels = (np.asarray(image) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    with torch.inference_mode():
        plain = transformers.AutoModel.from_pretrained(NAME)(
            torch.tensor(pixels).permute(2, 0, 1)[None].float()
        )
    assert (
        cosine(vector(image, pinned(precision=precision).descriptors), plain.pooler_output[0].numpy()) > 0.998
    )


def test_bytes_give_the_same_bits_alone_in_a_batch_and_on_any_thread():
    spec, files = pinned(), [saved(scene(seed)) for seed in range(3)]
    alone = [vector(data, spec.descriptors).tobytes() for data in files]
    with ThreadPoolExecutor(2) as pool:
        for batch in pool.map(lambda _: extract(files, spec, None, False), range(2)):
            assert [each.vector.tobytes() for each in batch] == alone


def test_a_folder_is_pinned_to_its_content(folder):
    spec = pinned(model=str(folder))
    assert np.array_equal(vector(scene(), spec.descriptors), vector(scene(), pinned().descriptors))
    with (folder / "config.json").open("a") as file:
        file.write("\n")
    with pytest.raises(Problem, match="put the original files back"):
        pin(spec)


def test_pickled_weights_are_refused(folder):
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    with pytest.raises(Problem, match="safetensors"):
        pinned(model=str(folder))


def test_missing_weights_are_refused(folder):
    save_file({"other": torch.zeros(1)}, folder / "model.safetensors")
    with pytest.raises(Problem, match="lack the weights"):
        pinned(model=str(folder))


def test_a_models_own_code_is_not_run(folder, tmp_path):
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(Problem, match="custom code"):
        pinned(model=str(folder))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("model", ["./relative", "/no/such/folder"])
def test_a_wrong_path_is_refused(model):
    with pytest.raises(Problem, match="folder"):
        pinned(model=model)


@pytest.mark.parametrize(("model", "dim"), [("ResNet", 16), ("ViT", 8)])
def test_other_architectures_work(tmp_path, model, dim):
    sizes = {"hidden_sizes": [8, 16], "depths": [1, 1], "hidden_size": 8, "num_attention_heads": 2}
    config = getattr(transformers, f"{model}Config")(**sizes)
    getattr(transformers, f"{model}ForImageClassification")(config).save_pretrained(tmp_path)
    (tmp_path / "preprocessor_config.json").write_text('{"size": 224}')
    assert vector(scene(), pinned(model=str(tmp_path)).descriptors).shape == (dim,)
