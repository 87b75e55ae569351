import pytest

from tests.packaging.image import build


@pytest.fixture(scope="session")
def image(tmp_path_factory):
    """The Dockerfile's result: a wheel, built and then installed with plain pip into an empty environment."""
    return build(tmp_path_factory.mktemp("image"))
