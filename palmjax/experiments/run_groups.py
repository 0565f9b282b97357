"""Grouping the runs that repeat one experiment, and naming the groups."""

import logging
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from palmjax.errors import make_unknown_name_error
from palmjax.experiments.finished_runs import (
    FinishedRun,
    find_varying_keys,
    format_settings,
    get_setting,
)
from palmjax.experiments.model_sources import is_teacher_recipe
from palmjax.utils.fingerprints import compute_fingerprint

logger = logging.getLogger(__name__)

SEED_KEYS = ("train.seed", "data.split_seed")

_SEED_ASSIGNMENT = re.compile(rf",?({'|'.join(map(re.escape, SEED_KEYS))})=\w+")
_SEED_SUFFIX = re.compile(r"((^|[-_.,= ])(seed|split|run|s)?[-_=]?\d*)+$")
_MAX_SETTINGS_IN_NAME = 3


@dataclass(frozen=True)
class RunGroup:
    """Runs that differ only in `SEED_KEYS`.

    Attributes:
        name: The row's label. With `data` and the protocol, it is unique in its table.
        data: The test data in words.
        runs: At least one run.
    """

    name: str
    data: str
    runs: Sequence[FinishedRun]

    @property
    def settings(self) -> dict[str, Any]:
        """The settings that all the runs share."""
        return _get_shared_settings(self.runs[0])


def _get_shared_settings(run: FinishedRun) -> dict[str, Any]:
    return {key: value for key, value in run.settings.items() if key not in SEED_KEYS}


def _identify_experiment(run: FinishedRun) -> str:
    """Returns a hash of everything that decides a run's result, except its seeds."""
    settings, fingerprints = _get_shared_settings(run), dict(run.config.get("fingerprint", {}))
    extra_sources, teacher = settings.pop("data.extra_train", ()), settings.pop("teacher.model", "")
    if is_teacher_recipe(teacher):  # It is trained again for each split.
        fingerprints["teacher"] = teacher
    if settings["data.protocol"] == "cross_domain":  # The split decides which images are loaded.
        fingerprints["images"] = [
            run.config["data"]["source"],
            run.config["data"]["test_source"],
            extra_sources,
        ]
    if name := run.config.get("name"):  # The user declares the models to be one method.
        fingerprints["evaluated_model"] = name
    version = run.config.get("versions", {}).get("palmjax")
    return compute_fingerprint(run.config.get("job"), settings, fingerprints, version)


def _remove_copies(runs: Sequence[FinishedRun]) -> list[FinishedRun]:
    """Keeps one run for each set of seeds, since a copy would understate the deviation."""
    unique_runs: dict[tuple, FinishedRun] = {}
    for run in runs:
        model = run.config.get("fingerprint", {}).get("evaluated_model")
        first = unique_runs.setdefault((model, *map(run.settings.get, SEED_KEYS)), run)
        if first is not run:
            logger.warning(
                "%s is left out: it repeats %s with equal seeds.", run.workdir, first.workdir
            )
    return list(unique_runs.values())


def _derive_name(runs: Sequence[FinishedRun]) -> str:
    """Returns `--name`, or the workdirs' name without its seeds, or their parent's name."""
    names = {_SEED_ASSIGNMENT.sub("", run.workdir.name).lstrip(",") for run in runs}
    name = os.path.commonprefix(list(names))  # noqa: RUF071 (These are names, not paths.)
    if len(names) > 1:
        name = _SEED_SUFFIX.sub("", name)
    parents = {run.workdir.parent.name for run in runs}
    fallback = parents.pop() if len(parents) == 1 else runs[0].metrics["model"]
    return runs[0].config.get("name") or name.replace(",", ", ") or fallback


def _describe_data(run: FinishedRun) -> str:
    description = " ".join(filter(None, [run.metrics["data"], *run.metrics["subsets"]]))
    if sessions := run.settings["data.sessions"]:
        description += f", session {' and '.join(map(str, sessions))}"
    return description


def _get_row_key(group: RunGroup) -> tuple[str, str, str]:
    return group.name, group.data, group.settings["data.protocol"]


def _make_name_unique(group: RunGroup, groups: Sequence[RunGroup]) -> RunGroup:
    """Appends what tells `group` from those with its name: a few settings, or else its path."""
    namesakes = [other for other in groups if _get_row_key(other) == _get_row_key(group)]
    if len(namesakes) == 1:
        return group
    keys = find_varying_keys([other.settings for other in namesakes])
    labels = [
        format_settings({key: get_setting(g.settings, key) for key in keys}) for g in namesakes
    ]
    if len(keys) > _MAX_SETTINGS_IN_NAME or len(set(labels)) < len(labels):
        root = os.path.commonpath([other.runs[0].workdir for other in namesakes])
        labels = [os.path.relpath(other.runs[0].workdir, root) for other in namesakes]
    return replace(group, name=f"{group.name} [{labels[namesakes.index(group)]}]")


def group_runs(runs: Sequence[FinishedRun], labels: Mapping[str, str]) -> list[RunGroup]:
    """Groups runs whose settings, data and other inputs are equal but for `SEED_KEYS`.

    Args:
        runs: Finished runs.
        labels: New names for groups, by their default names.

    Returns:
        The groups, in the order of their first runs.

    Raises:
        PalmjaxError: If a key of `labels` names no group.
    """
    runs_by_experiment: dict[str, list[FinishedRun]] = {}
    for run in runs:
        runs_by_experiment.setdefault(_identify_experiment(run), []).append(run)
    groups = [
        RunGroup(_derive_name(repeats), _describe_data(repeats[0]), repeats)
        for repeats in map(_remove_copies, runs_by_experiment.values())
    ]
    groups = [_make_name_unique(group, groups) for group in groups]
    names = {group.name for group in groups}
    if unknown_names := set(labels) - names:
        raise make_unknown_name_error("row", min(unknown_names), names)
    groups = [replace(group, name=labels.get(group.name, group.name)) for group in groups]
    return [_make_name_unique(group, groups) for group in groups]
