"""Time and memory of whole commands, on a small synthetic input and on ten times as much."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from palmjax.data.synthetic import draw_palm
from palmjax.utils.images import write_image

_LOAD_SCRIPT = """
from palmjax.config import ModelConfig, SourceConfig
from palmjax.experiments.loading import load_source

load_source(SourceConfig("folder", "palms"), ModelConfig())
"""
_EVALUATE_SCRIPT = """
import sys
import numpy as np
from palmjax.encoders.hamming import HammingDistance
from palmjax.evaluation.histograms import TemplateSet, compute_score_histograms

ids = np.arange(int(sys.argv[1]))
codes = np.random.default_rng(0).integers(0, 256, (len(ids), 16), np.uint8)
templates = TemplateSet(codes, ids // 10, ids // 20, ids >= 0)
histograms = compute_score_histograms(HammingDistance(128), templates, templates)
assert histograms.genuine.sum() + histograms.impostor.sum() == len(ids) ** 2
"""


def measure_command(label: str, command: list[str], directory: str) -> None:
    """Prints the time and the peak memory of one process."""
    environment, start = os.environ | {"PALMJAX_CACHE": f"{directory}/cache"}, time.perf_counter()
    null = subprocess.DEVNULL
    child = subprocess.Popen(command, cwd=directory, env=environment, stdout=null, stderr=null)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
    seconds = time.perf_counter() - start
    print(f"{label} | {seconds:.1f} s | {usage.ru_maxrss >> 10} MiB", flush=True)


def write_rois(directory: str, palm_count: int) -> None:
    """Writes ten ROIs of each palm under `palms`, and the first of them under `first`."""
    for palm in range(palm_count):
        for index, (_, roi) in enumerate(draw_palm(0, palm, 5)):
            write_image(f"{directory}/palms/{palm}/{index}.bmp", roi)
            if index == 0:
                write_image(f"{directory}/first/{palm}/{index}.bmp", roi)


def main() -> None:
    python, palmjax = [sys.executable, "-c"], str(Path(sys.executable).with_name("palmjax"))
    commands = {
        "preparing and reading": [*python, _LOAD_SCRIPT],
        "reading again": [*python, _LOAD_SCRIPT],
        "scoring against 10": [palmjax, "score", "palms", "palms/0", "--cropped", "-o", "s.npz"],
        "enrolling 1 in 10": [palmjax, "enroll-folder", "people.db", "first", "--cropped"],
    }
    for palm_count, code_count in ((50, 10_000), (500, 31_623)):
        with tempfile.TemporaryDirectory() as directory:
            write_rois(directory, palm_count)
            for label, command in commands.items():
                measure_command(f"{10 * palm_count:,} ROIs, {label}", command, directory)
            command = [*python, _EVALUATE_SCRIPT, str(code_count)]
            measure_command(f"{code_count**2:.0e} pairs", command, directory)
