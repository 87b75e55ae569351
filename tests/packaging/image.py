"""Follow the Dockerfile without Docker. A folder stands in for the root of the container."""

import json
import os
import re
import shlex
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.packaging.sandbox import ROOT, run


@dataclass(frozen=True)
class Image:
    prefix: Path  # the virtual environment that the last stage copies
    settings: dict
    entrypoint: list
    command: list
    health_check: list
    user: str


def stages():
    """Each stage of the Dockerfile, as a list of (instruction, argument)."""
    text = re.sub(r"(?m)^#.*\n", "", (ROOT / "Dockerfile").read_text()).replace("\\\n", " ")
    return [re.findall(r"(?m)^(\w+) +(.*)", stage) for stage in re.split(r"(?m)^FROM .*", text)[1:]]


def build(root):
    def rooted(text):
        return re.sub(r"(?<![^\s=])/", f"{root}/", text)

    first, last = stages()
    for instruction, argument in first:
        if instruction == "WORKDIR":
            workdir = Path(rooted(argument))
            workdir.mkdir(parents=True)
        elif instruction == "COPY":
            *sources, target = argument.split()
            for source in sources:
                _copy(source, workdir / target)
        else:
            assert instruction == "RUN", f"teach this function what {instruction} does"
            path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
            run("sh", "-c", rooted(argument), cwd=workdir, PATH=path)
    shutil.rmtree(workdir)  # the last stage does not have it either

    final = dict(last)
    _, source, target = rooted(final["COPY"]).split()
    assert source == target, "a virtual environment cannot be moved"
    Path(rooted(final["WORKDIR"])).mkdir()
    settings = shlex.split(rooted(final["ENV"]).replace("$PATH", shlex.quote(os.environ["PATH"])))
    return Image(
        prefix=Path(target),
        settings=dict(pair.split("=", 1) for pair in settings),
        entrypoint=json.loads(final["ENTRYPOINT"]),
        command=json.loads(final["CMD"]),
        health_check=json.loads(final["HEALTHCHECK"].partition(" CMD ")[2]),
        user=final["USER"],
    )


def _copy(source, target):
    assert f"!{source}" in (ROOT / ".dockerignore").read_text().split(), f".dockerignore hides {source}"
    if (ROOT / source).is_dir():
        shutil.copytree(ROOT / source, target, ignore=shutil.ignore_patterns("__pycache__"))
    else:
        shutil.copy(ROOT / source, target)
