"""A workdir belongs to one experiment, and to one process at a time."""

import contextlib
import dataclasses
import importlib.metadata
import platform
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock

import palmjax
from palmjax.config import Config, flatten, to_dict
from palmjax.data.dataset import PalmDataset
from palmjax.data.protocols import PROTOCOLS, Split
from palmjax.errors import PalmjaxError, format_truncated_list
from palmjax.utils.files import read_json, write_json

CONFIG_FILE, METRICS_FILE, REPORT_FILE = "config.json", "metrics.json", "report.html"

_RESULT_PATTERNS = (
    "checkpoints/[0-9]*",
    "best_checkpoint/[0-9]*",
    "model.safetensors",
    METRICS_FILE,
    REPORT_FILE,
    "pairs.npz",
)
_LIBRARIES = ("jax", "flax", "optax", "orbax-checkpoint", "tensorflow-datasets", "numpy", "numba")
# The first changes no result. What lies at the other keys' paths is compared by fingerprint.
_UNCOMPARED_KEYS = (
    "train.checkpoint_seconds",
    "data.source",
    "data.test_source",
    "data.root",
    "data.layout",
    "data.extra_train",
    "data.keypoints",
    "imagenet_weights",
    "train.init_from",
    "teacher.model",
)


@contextlib.contextmanager
def lock_workdir(workdir: Path) -> Iterator[None]:
    """Creates `workdir` and holds its lock.

    Raises:
        PalmjaxError: If another process holds the lock.
    """
    workdir.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(workdir / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise PalmjaxError(f"Another run is using {workdir}.") from None
    with lock:
        yield


def get_identifying_settings(experiment: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the settings of an experiment that decide its result, by dotted key.

    A section of a config is completed with its defaults, since an older workdir lacks newer keys.
    A loss weight of 0 is the same as none.
    """
    defaults = {name: section for name, section in to_dict(Config()).items() if name in experiment}
    settings = flatten(defaults) | flatten(experiment)
    return {
        key: value
        for key, value in settings.items()
        if key not in _UNCOMPARED_KEYS and not (_is_loss_weight(key, defaults) and value == 0)
    }


def check_run_identity(workdir: Path, experiment: Mapping[str, Any]) -> None:
    """Checks that any results in `workdir` came from `experiment`.

    Args:
        workdir: The directory, which may not exist.
        experiment: What config.json will hold: "job", sections of a config, and those
            fingerprints that are known so far, under "fingerprint".

    Raises:
        PalmjaxError: Naming the settings that differ, or the files of something else.
    """
    stored = read_json(workdir / CONFIG_FILE) or {}
    results = [path.name for pattern in _RESULT_PATTERNS for path in workdir.glob(pattern)]
    advice = "Choose another --workdir; nothing was changed."
    if "versions.palmjax" not in flatten(stored) and (results or (workdir / CONFIG_FILE).exists()):
        names = format_truncated_list(results or [CONFIG_FILE])
        raise PalmjaxError(f"{workdir} holds {names} from something else. {advice}")

    old = get_identifying_settings({name: stored.get(name, {}) for name in experiment})
    new = get_identifying_settings(experiment)
    differences = [
        f"{key} is {old.get(key)!r} there and {new.get(key)!r} here"
        for key in new | old
        if old.get(key) != new.get(key)
        and (not key.startswith("fingerprint.") or (key in old and key in new))
    ]
    if results and differences:
        summary = format_truncated_list(differences, 3)
        raise PalmjaxError(f"{workdir} holds another experiment: {summary}. {advice}")


def migrate_image_fingerprint(workdir: Path, dataset: PalmDataset, split: Split) -> None:
    """Updates a version 1 workdir that took the two hands in a directory tree for two subjects.

    Only a protocol that does not split the subjects gives the same split both ways.
    """
    stored = read_json(workdir / CONFIG_FILE) or {}
    fingerprint = flatten(stored).get("fingerprint.images")
    if not fingerprint or "split_seed" in stored["data"] or PROTOCOLS[split.protocol].settings:
        return
    unpaired = dataclasses.replace(dataset, subject_ids=dataset.palm_ids)
    if fingerprint == unpaired.fingerprint() != dataset.fingerprint():
        stored["fingerprint"]["images"] = dataset.fingerprint()
        write_json(workdir / CONFIG_FILE, stored)


def write_run_config(workdir: Path, experiment: Mapping[str, Any]) -> None:
    """Calls `check_run_identity`, and writes config.json unless the run is finished."""
    check_run_identity(workdir, experiment)
    if not (workdir / METRICS_FILE).exists():
        versions = {name: importlib.metadata.version(name) for name in _LIBRARIES}
        versions |= {"palmjax": palmjax.__version__, "python": platform.python_version()}
        write_json(workdir / CONFIG_FILE, {**experiment, "versions": versions})


def _is_loss_weight(key: str, defaults: Mapping[str, Any]) -> bool:
    section, _, name = key.partition(".")
    return section == "loss" and "." not in name and name not in defaults["loss"]
