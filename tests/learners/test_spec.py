import pytest
from pydantic import ValidationError

from afterlabel_server.learners import LEARNERS
from tests.learners.streams import SPEC

MAJORITY = {"type": "weighted_majority"}


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("winow", "did you mean 'winnow'"),
        ({"type": "Perceptron"}, "did you mean 'perceptron'"),
        ({"type": ["x"]}, "choose from .*perceptron"),
        ({"eta": 1}, "needs a 'type'"),
        ({"type": "perceptron", "averaged": True}, "did you mean 'average'"),
        ({"type": "perceptron", "eta": 0}, "greater than 0"),
        ({"type": "perceptron", "eta": float("nan")}, "finite"),
        ({"type": "perceptron", "bias": "no"}, "boolean"),
        (MAJORITY | {"experts": [{"type": "winnow", "etta": 1}]}, "did you mean 'eta'"),
        (MAJORITY | {"experts": ["weighted_majority"]}, "can be used here"),
        (MAJORITY | {"experts": ["winnow"] * 33}, "at most 32"),
        (MAJORITY | {"experts": []}, "at least 1"),
        (MAJORITY | {"experts": "feature"}, "'features'"),
    ],
)
def test_a_bad_spec_gets_one_error_with_the_remedy(spec, message):
    with pytest.raises(ValidationError, match=message) as refusal:
        SPEC.validate_python(spec)
    assert refusal.value.error_count() == 1


def test_the_schema_shows_names_and_objects():
    names, objects = SPEC.json_schema()["anyOf"]
    assert set(names["enum"]) == set(objects["discriminator"]["mapping"]) == set(LEARNERS)


@pytest.mark.parametrize("name", LEARNERS)
def test_every_parameter_is_described_and_bounded(name):
    fields = LEARNERS[name].Params.model_json_schema()["properties"]
    assert fields.pop("type")["const"] == name
    for field in fields.values():
        assert field["description"]
        for form in field.get("anyOf", [field]):
            if form.get("type") in ("number", "integer"):
                assert "maximum" in form
                assert "minimum" in form or "exclusiveMinimum" in form
