"""Reading finished workdirs. Only config.json, metrics.json and pairs.npz are needed."""

import functools
import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from palmjax.config import flatten
from palmjax.errors import PalmjaxError
from palmjax.experiments.workdir import (
    CONFIG_FILE,
    METRICS_FILE,
    REPORT_FILE,
    get_identifying_settings,
)
from palmjax.utils.files import read_json

logger = logging.getLogger(__name__)

_SECTION_NAMES = ("data", "model", "code", "loss", "augment", "train", "teacher")


@dataclass(frozen=True)
class FinishedRun:
    """A workdir, with the contents of its config.json and its metrics.json."""

    workdir: Path
    config: Mapping[str, Any]
    metrics: Mapping[str, Any]

    @functools.cached_property
    def settings(self) -> dict[str, Any]:
        """The result of `get_portable_settings`."""
        return get_portable_settings(self.config)

    def get_url(self, page_directory: Path) -> str:
        """Returns a relative link to the run's report, or to its metrics if it has no report."""
        name = REPORT_FILE if (self.workdir / REPORT_FILE).exists() else METRICS_FILE
        return quote(os.fsencode(os.path.relpath(self.workdir / name, page_directory.resolve())))


def get_portable_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the identifying settings of a config.json, with its teacher and extra sources."""
    sections = {name: config[name] for name in _SECTION_NAMES if name in config}
    stored = flatten(sections)
    named_inputs = {
        key: stored[key] for key in ("teacher.model", "data.extra_train") if stored.get(key)
    }
    return get_identifying_settings(sections) | named_inputs


def get_setting(settings: Mapping[str, Any], key: str) -> Any:
    """Looks up portable settings. An absent loss weight is 0, and any other absent key is None."""
    is_loss_weight = key.rpartition(".")[0] == "loss" and "train.optimizer" in settings
    return settings.get(key, 0.0 if is_loss_weight else None)


def find_varying_keys(settings: Sequence[Mapping[str, Any]]) -> list[str]:
    """Returns the keys whose values are not equal in all of `settings` that have their section."""
    sections = [{key.partition(".")[0] for key in mapping} for mapping in settings]

    def is_varying(key: str) -> bool:
        pairs = zip(settings, sections, strict=True)
        return len({repr(s.get(key)) for s, names in pairs if key.partition(".")[0] in names}) > 1

    return list(filter(is_varying, dict.fromkeys(key for mapping in settings for key in mapping)))


def format_settings(settings: Mapping[str, Any]) -> str:
    """Joins settings as `key=value`, with values as the command line takes them."""
    return ", ".join(
        f"{key}={','.join(map(str, value)) if isinstance(value, tuple) else value}"
        for key, value in settings.items()
    )


def load_run(workdir: Path) -> FinishedRun:
    """Reads one workdir.

    Raises:
        PalmjaxError: If it lacks the config.json or the metrics.json of a palmjax run.
    """
    config, metrics = read_json(workdir / CONFIG_FILE), read_json(workdir / METRICS_FILE)
    if not config or not metrics or "data" not in config or "eer" not in metrics:
        raise PalmjaxError(
            f"{workdir} holds no finished run: it needs palmjax's {CONFIG_FILE} and {METRICS_FILE}."
        )
    return FinishedRun(workdir.resolve(), config, metrics)


def find_runs(directories: Iterable[Path]) -> list[FinishedRun]:
    """Reads each directory that is a workdir, and the workdirs below each other one.

    Raises:
        PalmjaxError: If one of `directories` leads to no finished run.
    """
    workdirs = []
    for directory in directories:
        candidates = [directory]
        if directory.is_dir() and not (directory / CONFIG_FILE).exists():
            candidates = sorted(path.parent for path in directory.rglob(CONFIG_FILE))
        finished = [path for path in candidates if (path / METRICS_FILE).exists()]
        if not finished:
            raise PalmjaxError(f"{directory} holds no finished run: it has no {METRICS_FILE}.")
        for path in sorted(set(candidates) - set(finished)):
            logger.warning("%s is left out, because it has no %s.", path, METRICS_FILE)
        workdirs += [path.resolve() for path in finished]
    return [load_run(workdir) for workdir in dict.fromkeys(workdirs)]
