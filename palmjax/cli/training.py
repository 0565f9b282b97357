"""Commands that fit models."""

from argparse import SUPPRESS, ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from palmjax.cli.arguments import (
    CROPPED_HELP,
    MODEL_HELP,
    WORKDIR_HELP,
    add_command,
    get_workdir,
    print_result,
    print_run,
)
from palmjax.cli.process_setup import configure_jax_process
from palmjax.config import Config, list_preset_names, load_config, override
from palmjax.errors import PalmjaxError
from palmjax.utils import files


def run_train(args: Namespace) -> None:
    """Train a model, evaluate it and write a report."""
    is_distributed = "coordinator" in args
    if not is_distributed and any(vars(args).get(name) is not None for name in ("hosts", "host")):
        raise PalmjaxError("--hosts and --host need --coordinator.")
    configure_jax_process()
    config = load_config(args.config, args.overrides)
    workdir = get_workdir(args, Path(args.config).stem, config)

    from palmjax.experiments.run import run_experiment
    from palmjax.training import distributed

    if not is_distributed:
        return print_run(args, run_experiment(config, workdir), workdir)
    with distributed.join_hosts(workdir, args.coordinator, args.hosts, args.host) as local_workdir:
        metrics = run_experiment(config, local_workdir)
    if distributed.is_primary_host():
        print_run(args, metrics, workdir)


def run_finetune(args: Namespace) -> None:
    """Fine-tune the shipped model on your own palms, then calibrate and test it."""
    args.config, args.overrides = "finetune", _get_source_overrides(args)
    run_train(args)


def run_calibrate(args: Namespace) -> None:
    """Fit a model's false accept rates on palms that it was not trained on."""
    check_only_data_overrides(args.overrides, "calibrate")
    configure_jax_process()

    from palmjax.encoders.model_file import find_model_file
    from palmjax.experiments.calibration import calibrate_model
    from palmjax.experiments.data_validation import validate_data_config

    files.check_output(args.output, files.MODEL, [find_model_file(args.model), args.source])
    data = override(Config(), _get_source_overrides(args)).data
    validate_data_config(data)
    result = calibrate_model(args.model, data, args.output)
    summary = {"output": str(args.output), "least_measured_far": result.min_measured_far}
    message = f"{args.output}: rates below {result.min_measured_far:.1e} are extrapolated"
    print_result(args, summary | {"tar": result.tar}, message)


def check_only_data_overrides(overrides: dict[str, str], command: str) -> None:
    """Raises `PalmjaxError` for a key outside the `data` section, which `command` would ignore."""
    for key in overrides:
        if not key.startswith("data."):
            raise PalmjaxError(
                f"{command} takes the model as it is, so config.{key} has no effect."
            )


def _get_source_overrides(args: Namespace) -> dict[str, str]:
    images = "rois" if args.cropped else "auto"
    return {
        "data.name": "folder",
        "data.source": args.source,
        "data.images": images,
    } | args.overrides


def _add_source_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("source", help="a directory with a subdirectory for each palm, or a list")
    parser.add_argument("--cropped", action="store_true", help=CROPPED_HELP)


def add_commands(commands: Any) -> None:
    """Adds this module's commands to the subparsers action `commands`."""
    parser = add_command(commands, "train", run_train, configurable=True)
    presets = ", ".join(list_preset_names())
    parser.add_argument(
        "--config",
        required=True,
        help=f"a config file, a run's config.json, or a preset: {presets}",
    )
    parser.add_argument("--workdir", type=Path, help=WORKDIR_HELP)
    parser.add_argument(
        "--coordinator",
        nargs="?",
        default=SUPPRESS,
        metavar="HOST:PORT",
        help="train across hosts, which connect to host 0; on TPUs and Slurm it needs no value",
    )
    parser.add_argument("--hosts", type=int, help="the number of hosts")
    parser.add_argument("--host", type=int, help="the index of this host, from 0")

    parser = add_command(commands, "finetune", run_finetune, configurable=True)
    _add_source_arguments(parser)
    parser.add_argument("--workdir", type=Path, help=WORKDIR_HELP)

    parser = add_command(commands, "calibrate", run_calibrate, configurable=True)
    _add_source_arguments(parser)
    parser.add_argument("--model", default="default", help=MODEL_HELP)
    parser.add_argument("-o", "--output", type=Path, required=True, help="the new model file")
