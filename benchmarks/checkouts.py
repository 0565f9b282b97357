"""This checkout against another: encoding, matching, and the start-up of `palmjax verify`.

Each checkout runs in its own processes, through the documented API and its own shipped model.
"""

import argparse
import functools
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.timing import measure_interleaved, print_timing
from palmjax.data.synthetic import draw_palm
from palmjax.utils.images import write_image

_ROUND_COUNT = 3
_COMMAND_SCRIPT = "import sys; from palmjax.cli import main; sys.exit(main())"
_TIMING_SCRIPT = """
import json, sys, timeit
import numpy as np
import palmjax

rois, times = np.load(sys.argv[1]), {}
for name in ("default", "bocv"):
    model = palmjax.load_model(name)
    templates = model.encode(rois)
    tasks = {
        "1 ROI": lambda: model.encode(rois[:1]),
        "64 ROIs": lambda: model.encode(rois[:64]),
        "1 comparison": lambda: model.distance(templates[:1], templates[1:2]),
        "128 x 128 comparisons": lambda: model.distance(templates, templates),
    }
    for label, task in tasks.items():
        times[f"{name}, {label}"] = np.median(timeit.repeat(task, number=1, repeat=6)[1:])
print(json.dumps(times))
"""


def run_python(checkout: Path, script: str, *arguments: object) -> str:
    """Runs `script` with `checkout` first on the import path, and returns its output."""
    path = os.pathsep.join([str(checkout), os.environ.get("PYTHONPATH", "")])
    command = [sys.executable, "-c", script, *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": path}
    return subprocess.check_output(command, cwd=checkout, env=environment, text=True)


def compare_models(checkouts: list[Path], rois_path: Path) -> None:
    rounds = [
        [json.loads(run_python(checkout, _TIMING_SCRIPT, rois_path)) for checkout in checkouts]
        for _ in range(_ROUND_COUNT)
    ]
    for label in rounds[0][0]:
        current, other = (statistics.median(each[i][label] for each in rounds) for i in (0, 1))
        print_timing(label, current, {"other": other})


def compare_verify(checkouts: list[Path], directory: Path, image: Path, *flags: str) -> None:
    tasks = {}
    for name, checkout in zip(("current", "other"), checkouts, strict=True):
        arguments = (directory / f"{name}-{image.name}.db", "ada", image, *flags)
        run_python(checkout, _COMMAND_SCRIPT, "enroll", *arguments)
        tasks[name] = functools.partial(run_python, checkout, _COMMAND_SCRIPT, "verify", *arguments)
    times = measure_interleaved(tasks)
    print_timing(f"palmjax verify on {image.name}", times.pop("current"), times)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.checkouts", description=__doc__)
    parser.add_argument("other", type=Path, help="the root of the other checkout")
    parser.add_argument("--photo", type=Path, help="a photo of a hand to verify as well")
    args = parser.parse_args()
    checkouts = [Path(__file__).resolve().parents[1], args.other.resolve()]
    rois = np.array([roi for palm in range(64) for _, roi in draw_palm(0, palm, 1)])
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        np.save(directory / "rois.npy", rois)
        compare_models(checkouts, directory / "rois.npy")
        write_image(directory / "roi.png", rois[0])
        compare_verify(checkouts, directory, directory / "roi.png", "--cropped")
        if args.photo:
            compare_verify(checkouts, directory, args.photo.resolve())


if __name__ == "__main__":
    main()
