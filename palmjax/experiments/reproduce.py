"""Making the runs behind a paper's tables."""

import logging
import timeit
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from palmjax.config import Config, override, to_dict
from palmjax.encoders.families import get_family
from palmjax.encoders.model_file import load_model
from palmjax.errors import PalmjaxError, make_unknown_name_error
from palmjax.experiments.comparison import (
    TIMING_FILE,
    VARIANT_SEPARATOR,
    Cell,
    check_comparison_outputs,
    write_comparison,
)
from palmjax.experiments.finished_runs import get_portable_settings
from palmjax.experiments.fitters import get_fitter
from palmjax.experiments.loading import create_builder
from palmjax.experiments.papers import bdhn, ddh
from palmjax.experiments.papers.tables import Paper, Run
from palmjax.experiments.run import run_experiment
from palmjax.experiments.validation import find_no_effect_cause, validate_config
from palmjax.experiments.workdir import CONFIG_FILE, lock_workdir
from palmjax.models.imagenet import WeightsMissing
from palmjax.utils.files import read_json, write_json
from palmjax.utils.fingerprints import compute_fingerprint

logger = logging.getLogger(__name__)

PAPERS = {"bdhn": bdhn.PAPER, "ddh": ddh.PAPER}

# The overrides that a teacher shares with its students. Any other describes the students only.
_TEACHER_KEYS = (
    "data.",
    "imagenet_weights",
    "train.steps",
    "train.epochs",
    "train.dtype",
    "train.checkpoint_seconds",
)


def _find_teacher_runs(paper: Paper) -> set[str]:
    return {run.load_config().teacher.model for run in paper.runs.values()} & set(paper.runs)


def _list_dependencies(run: Run, config: Config, teachers: set[str]) -> list[str]:
    return [*filter(None, [run.weights_of]), *(teachers & {config.teacher.model})]


def _select_overrides(run: Run, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the overrides that have an effect on a run and keep it the row that it is."""
    recipe = run.load_config()
    excluded_keys = set(run.changes)
    if not get_fitter(recipe.model).uses_gradients:  # The row is one fixed method.
        required_names = dict(get_family(recipe.model).required_settings)
        excluded_keys |= {f"model.{name}" for name in ("name", *required_names)}
    if not recipe.teacher.model:
        excluded_keys |= {"teacher.model", "teacher.steps"}
    selected = {key: value for key, value in overrides.items() if key not in excluded_keys}
    config = override(recipe, selected)
    return {k: v for k, v in selected.items() if not find_no_effect_cause(config, k)}


def _list_runs(
    paper: Paper, names: Sequence[str], overrides: Mapping[str, Any]
) -> dict[str, Config]:
    """Returns the validated configs of the runs in `names`, each after those that it needs."""
    teachers = _find_teacher_runs(paper)
    configs: dict[str, Config] = {}
    used_keys: set[str] = set()

    def add_run(name: str) -> None:
        if name in configs:
            return
        candidates = dict(overrides)
        if name in teachers and not set(names) <= teachers:
            candidates = {k: v for k, v in overrides.items() if k.startswith(_TEACHER_KEYS)}
        if name in teachers and "teacher.steps" in overrides:
            candidates["train.steps"] = overrides["teacher.steps"]
            used_keys.add("teacher.steps")
        selected = _select_overrides(paper.runs[name], candidates)
        used_keys.update(selected)
        if skipped_keys := sorted(set(overrides) - set(selected)):
            logger.info("%s does not take %s.", name, ", ".join(skipped_keys))
        try:
            config = override(paper.runs[name].load_config(), selected)
            validate_config(config)
        except PalmjaxError as error:
            raise PalmjaxError(f"Run {name}: {error}") from error
        for dependency in _list_dependencies(paper.runs[name], config, teachers):
            add_run(dependency)
        configs[name] = config

    for name in names:
        add_run(name)
    if unused_keys := set(overrides) - used_keys:
        raise PalmjaxError(f"config.{min(unused_keys)} has no effect on {', '.join(configs)}.")
    return configs


def _compute_settings_fingerprint(config: Mapping[str, Any]) -> str:
    """Hashes a config, with the names of the runs that it depends on in place of their paths."""
    sources = [config["teacher"]["model"], config["train"]["init_from"]]
    settings = get_portable_settings(config) | {"teacher.model": [Path(s).name for s in sources]}
    return compute_fingerprint(settings)[:8]


def _select_workdir(directory: Path, name: str, config: Config) -> Path:
    """Returns `directory / name`, with a suffix if that holds a run with other settings."""
    fingerprint = _compute_settings_fingerprint(to_dict(config))
    stored = read_json(directory / name / CONFIG_FILE)
    if stored and ("train" not in stored or _compute_settings_fingerprint(stored) != fingerprint):
        name += VARIANT_SEPARATOR + fingerprint
    return (directory / name).resolve()


def _measure_timing(workdir: Path) -> None:
    encoder = load_model(workdir)
    roi = np.random.default_rng(0).integers(0, 256, (1, *[encoder.config.size] * 2), np.uint8)
    templates = np.repeat(encoder.encode(roi), 1000, axis=0)
    encode_seconds = min(timeit.repeat(lambda: encoder.encode(roi), number=1, repeat=5))
    match_seconds = min(
        timeit.repeat(lambda: encoder.distance(templates, templates), number=1, repeat=3)
    )
    match_ms = 1000 * match_seconds / len(templates) ** 2
    write_json(workdir / TIMING_FILE, {"encode_ms": 1000 * encode_seconds, "match_ms": match_ms})


def _make_runs(paper: Paper, configs: Mapping[str, Config], directory: Path) -> None:
    timed_tables = [table for table in paper.tables if table.metric == "encode_ms"]
    timed_names = {name for table in timed_tables for name in table.rows.values()}
    teachers = _find_teacher_runs(paper)
    workdirs: dict[str, Path] = {}
    for name, config in configs.items():
        source, teacher = paper.runs[name].weights_of, config.teacher.model
        if missing := set(_list_dependencies(paper.runs[name], config, teachers)) - set(workdirs):
            logger.warning("%s was not run, because it needs %s.", name, min(missing))
            continue
        if source:
            config = override(config, {"train.init_from": workdirs[source], "train.steps": 0})
        if teacher in teachers:
            config = override(config, {"teacher.model": workdirs[teacher], "teacher.steps": None})
        workdir = _select_workdir(directory, name, config)
        logger.info("%s: %s", directory.name, name)
        try:
            run_experiment(config, workdir)
        except WeightsMissing as error:  # Most rows need no ImageNet weights.
            logger.warning("%s was not run. %s", name, error)
            continue
        workdirs[name] = workdir
        if name in timed_names and not (workdir / TIMING_FILE).exists():
            _measure_timing(workdir)


def reproduce_paper(
    name: str, overrides: Mapping[str, Any], workdir: Path, only: Sequence[str] | None = None
) -> list[Cell]:
    """Makes a paper's runs on each subset of one database, and writes its tables.

    The tables include every run that `workdir` holds, each with its own settings.

    Args:
        name: A key of `PAPERS`.
        overrides: Settings by dotted key. Each applies to the runs that it has an effect on.
        workdir: The directory of the runs and the tables.
        only: The runs to make. None makes all of them, and an empty list only writes the tables.

    Returns:
        The cells of the tables.

    Raises:
        PalmjaxError: Before any work, if a run's config is invalid, an override has an effect on
            no run, or `workdir` holds something else.
    """
    paper = PAPERS[name]
    names = list(paper.runs if only is None else only)
    if unknown_names := set(names) - set(paper.runs):
        raise make_unknown_name_error("run", min(unknown_names), paper.runs)
    check_comparison_outputs(workdir, name)
    plans = {}
    if names:
        requested = override(Config(), overrides)
        settings = {**paper.get_data_settings(requested.data.name), **overrides}
        for subset in create_builder(requested.data, requested.model).subsets or ("",):
            directory = workdir / name / "-".join(filter(None, [requested.data.name, subset]))
            plans[directory] = _list_runs(paper, names, {**settings, "data.subset": subset})
    with lock_workdir(workdir):
        (workdir / name).mkdir(exist_ok=True)
        try:
            for directory, configs in plans.items():
                _make_runs(paper, configs, directory)
        finally:  # An interrupted job still shows its finished runs.
            cells = write_comparison(paper, workdir / name, workdir)
    return cells
