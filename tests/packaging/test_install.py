"""Each way of installing gives something that works outside the checkout."""

import json
import re
import tomllib

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.packaging.sandbox import ROOT, empty_environment, pip, run, shares_installation
from tests.servers import Server


def check_installation(python, home):
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    assert example, "the README has no Python example"
    origins = "import afterlabel as a, afterlabel_server as b; print(a.__file__); print(b.__file__)"
    for origin in run(python, "-c", origins, cwd=home).splitlines():
        assert origin.startswith(str(python.parents[1]))
    run(python, "-c", example[1], cwd=home, HOME=str(home), XDG_DATA_HOME=str(home))
    assert "serve" in run(python.with_name("afterlabel"), "--help", cwd=home)


@shares_installation
def test_the_wheel_runs_the_first_example(image, tmp_path):
    check_installation(image.prefix / "bin/python", tmp_path)


@shares_installation
def test_a_git_url_runs_the_first_example(image, tmp_path):
    # A repository of the files as they are now, so that uncommitted work is tested and ignored files are not.
    repository = tmp_path / "repository"
    run("git", "init", repository, cwd=tmp_path)
    git = ["git", "--git-dir", repository / ".git", "--work-tree", ROOT]
    run(*git, "add", ".", cwd=ROOT)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    run(*git, *author, "commit", "--no-gpg-sign", "--message", "Snapshot", cwd=ROOT)

    # The wheel's dependencies are linked in to save installing them again. afterlabel itself is not.
    python = empty_environment(tmp_path / "venv")
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    for package in image.prefix.glob("lib/*/site-packages/*"):
        if not package.name.startswith("afterlabel"):
            (packages / package.name).symlink_to(package)

    pip(python, "install", f"git+{repository.as_uri()}")
    check_installation(python, tmp_path)


def test_the_client_alone_needs_none_of_the_servers_packages(tmp_path):
    python = empty_environment(tmp_path / "venv")
    pip(python, "install", "--constraint", ROOT / "constraints.txt", ROOT / "clients/python")
    installed = {canonicalize_name(each["name"]) for each in json.loads(pip(python, "list", "--format=json"))}
    assert "afterlabel-client" in installed
    assert not installed & {"afterlabel", "fastapi", "uvicorn", "redis", "scipy", "scikit-learn", "typer"}

    program = """
import asyncio, importlib.util
from afterlabel import AsyncClient, Client

assert importlib.util.find_spec("afterlabel_server") is None
with Client() as client:
    model = client.create("pets", learner="perceptron")
    model.feedback(model.predict([1.0, 0.0]), "cat")

async def main():
    async with AsyncClient() as client:
        model = await client.create("pets", learner="perceptron")
        print((await model.predict([1.0, 0.0])).label)

asyncio.run(main())
"""
    with Server(str(tmp_path / "models.db")) as server:
        assert run(python, "-c", program, cwd=tmp_path, AFTERLABEL_URL=server.url) == "cat\n"


def test_every_dependency_is_pinned_within_its_range():
    text = (ROOT / "constraints.txt").read_text()
    assert "://" not in text
    pins = [Requirement(line) for line in text.splitlines()]
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    del extras["embeddings"]  # the right build of torch depends on the machine
    assert not [pin for pin in pins if pin.name.startswith(("torch", "nvidia", "cuda"))]
    for group in [project["dependencies"], *extras.values()]:
        for wanted in map(Requirement, group):
            name = canonicalize_name(wanted.name)
            versions = [exact.version for pin in pins if pin.name == name for exact in pin.specifier]
            remedy = f"regenerate constraints.txt for {wanted}, as CONTRIBUTING.md shows"
            assert versions, remedy
            assert all(version in wanted.specifier for version in versions), remedy
