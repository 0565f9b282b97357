"""The manual's snippets and commands run, its links resolve, and its reference is current."""

import json
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from palmjax import cli
from palmjax.cli.arguments import split_overrides
from palmjax.config import load_config
from palmjax.experiments.fitters import get_fitter
from palmjax.roi.synthetic import draw_hand
from palmjax.utils.images import write_image

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXTENSION_PAGE = ROOT / "docs/extending.md"

SMALL_DATA = {"data.palms": 8, "data.images_per_session": 2}
SMALL_NETWORK = {"model.name": "student", "model.size": 48, "train.steps": 0}
XJTU_SUBSETS = ("iPhone/Flash", "HUAWEI/Nature")
LAYOUTS = {
    "palms": lambda palm, image: f"{palm}/{image}.png",
    "TONGJI": lambda palm, image: f"session{image // 2 + 1}/{10 * palm + image % 2 + 1:05}.bmp",
    "XJTU": lambda palm, image: (
        f"{XJTU_SUBSETS[image // 2]}/{'LR'[palm % 2]}_{palm // 2 + 1:03}/{image}.jpg"
    ),
    "IITD": lambda palm, image: (
        f"Segmented/{('Left', 'Right')[palm % 2]}/{palm // 2 + 1:03}_{image + 1}.jpg"
    ),
    "POLYU_MS": lambda palm, image: f"Blue/{palm + 1:04}/{image // 2 + 1}_{image % 2 + 1:02}.webp",
}


@pytest.fixture(scope="module")
def example_directory(tmp_path_factory, rois, finished_run):
    """Holds the files that the manual mentions."""
    directory = tmp_path_factory.mktemp("examples")
    hands = {"left1": (0, 0), "left2": (0, 1), "door": (0, 2), "hand": (0, 3), "right1": (1, 0)}
    for name, index in (hands | {"photos/bob/1": (2, 0), "photos/eve/1": (3, 0)}).items():
        write_image(directory / f"{name}.jpg", draw_hand(rois[index])[0])
    for source, format_path in LAYOUTS.items():
        for index in np.ndindex(rois.shape[:2]):
            write_image(directory / source / format_path(*index), rois[index])
    shutil.copytree(finished_run, directory / "runs/bdhn-synthetic-half")
    shutil.copytree(ROOT / "configs", directory / "configs")
    return directory


def list_code_blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def list_commands(block):
    lines = re.split(r"\n|&&", block.replace("\\\n", " "))
    lines = [line.strip().replace("python launch.py", "palmjax train") for line in lines]
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("palmjax ")]


def add_small_run_flags(command, tiny_flags):
    """Appends flags that make a command take seconds."""
    remaining_argv, overrides = split_overrides(command)
    args = cli.build_parser().parse_args(remaining_argv)
    if command[0] == "reproduce":
        flags = (
            ["--only=bocv"]
            if args.paper == "bdhn"
            else ["--only=student", "--config.train.steps=0"]
        )
        return command + flags
    if command[0] not in ("train", "sweep"):
        return command
    config = load_config(args.config, overrides)
    if config == load_config("bdhn"):  # The README's run, which the fixture has finished.
        return command + tiny_flags
    changes = dict(SMALL_DATA) if config.data.name == "synthetic" else {}
    if config.model.name == "aligned":
        changes |= {
            "model.bits": 8,
            "augment.views": 1,
            "train.calibration_share": 0,
            "train.steps": 0,
        }
    elif get_fitter(config.model).uses_gradients:
        changes |= SMALL_NETWORK
    if config.teacher.model:
        changes["teacher.model"] = "bocv"
    return command + [f"--config.{key}={value}" for key, value in changes.items()]


def is_tested_elsewhere(command):
    """Several hosts are in tests/training, and fine-tuning is in tests/cli."""
    markers = ("--coordinator", "finetune", "--model=runs/mine")
    return any(argument.startswith(markers) for argument in command)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if p != EXTENSION_PAGE], ids=lambda page: page.name
)
def test_snippets_run(page, example_directory, tiny_flags, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(example_directory, tmp_path / "examples"))
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    for language, block in list_code_blocks(page):
        if language == "python":
            exec(block, {"__name__": "__main__"})
        for command in list_commands(block):
            command = add_small_run_flags(command, tiny_flags)
            assert is_tested_elsewhere(command) or cli.main(command) == 0, command


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for file, section in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if section:
            titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert section in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


def test_the_reference_is_current():
    render_reference = runpy.run_path(str(ROOT / "docs/make_reference.py"))["render_reference"]
    assert (ROOT / "docs/reference.md").read_text() == render_reference(), (
        "Run docs/make_reference.py."
    )


def test_the_extension_page_runs_from_the_built_wheel(tmp_path):
    site = tmp_path / "site"
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path],
        cwd=ROOT,
        check=True,
    )
    shutil.unpack_archive(*tmp_path.glob("*.whl"), site, "zip")

    (_, example), *blocks = list_code_blocks(EXTENSION_PAGE)
    assert len(example.splitlines()) < 50
    (tmp_path / "my_resnet.py").write_text(example)
    script = ["import palmjax.cli", f"assert palmjax.__file__.startswith({str(site)!r})"]
    for language, block in blocks:
        script += [block] if language == "python" else []
        script += [f"assert palmjax.cli.main({command!r}) == 0" for command in list_commands(block)]
    environment = os.environ | {"PYTHONPATH": str(site)}
    subprocess.run(
        [sys.executable, "-c", "\n".join(script)], cwd=tmp_path, env=environment, check=True
    )

    metrics = json.loads((tmp_path / "runs/resnet/metrics.json").read_text())
    assert metrics["eer"] < 0.05 and "pairwise" in metrics["training"]["history"][0]
