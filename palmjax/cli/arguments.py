"""Arguments and output that the commands share."""

import argparse
import json
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from palmjax.config import Config
from palmjax.errors import PalmjaxError

MODEL_HELP = "a model file, a workdir, or a built-in name such as bocv (default: default)"
CROPPED_HELP = "the images are ROIs already, not whole hands"
WORKDIR_HELP = "the directory of the results (default: under runs/)"

_OVERRIDE_PREFIX = "--config."


def split_overrides(argv: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """Separates `--config.KEY=VALUE` and `--config.KEY VALUE` from the other arguments.

    Returns:
        The other arguments, and the values by dotted key.

    Raises:
        PalmjaxError: If a key has no value.
    """
    remaining_argv, overrides, arguments = [], {}, iter(argv)
    for argument in arguments:
        if not argument.startswith(_OVERRIDE_PREFIX):
            remaining_argv.append(argument)
            continue
        key, separator, value = argument.removeprefix(_OVERRIDE_PREFIX).partition("=")
        overrides[key] = value if separator else next(arguments, "--")
        if not separator and overrides[key].startswith("--"):
            raise PalmjaxError(f"{argument} needs a value: {argument}=VALUE.")
    return remaining_argv, overrides


def add_command(
    commands: Any,
    name: str,
    handler: Callable[[argparse.Namespace], int | None],
    configurable: bool = False,
) -> argparse.ArgumentParser:
    """Adds a command with the flags that all commands share.

    Args:
        commands: The result of `ArgumentParser.add_subparsers`.
        name: The command's name.
        handler: Runs the command and returns its exit status. Its docstring is the help text.
        configurable: Whether the command accepts `--config.KEY=VALUE`, as `args.overrides`.

    Returns:
        The command's parser.
    """
    epilog = "Change any setting with --config.SECTION.KEY=VALUE." if configurable else None
    parser = commands.add_parser(
        name, help=handler.__doc__, description=handler.__doc__, epilog=epilog
    )
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.add_argument(
        "--plugin",
        action="append",
        default=[],
        metavar="FILE.py",
        help="import a file that registers networks, losses or TFDS builders",
    )
    parser.set_defaults(handler=handler, **({"overrides": {}} if configurable else {}))
    return parser


def get_workdir(args: argparse.Namespace, name: str, config: Config) -> Path:
    """Returns `--workdir`, or a directory under runs/ named after `name` and the data."""
    data = config.data
    parts = [name, data.name, data.subset, data.protocol]
    return args.workdir or Path("runs", "-".join(filter(None, parts)).replace("/", "-"))


def print_result(args: argparse.Namespace, result: Any, text: str) -> None:
    """Prints `result` as JSON if `--json` was given, and `text` otherwise."""
    print(json.dumps(result, indent=2) if args.json else text)


def print_failures(failures: Mapping[str, str]) -> None:
    """Prints each path and the reason for its failure to standard error."""
    for path, reason in failures.items():
        print(f"{path}: {reason}", file=sys.stderr)


def print_run(args: argparse.Namespace, metrics: Mapping[str, Any], workdir: Path) -> None:
    """Prints the contents of a run's metrics.json, or their summary."""
    from palmjax.reporting.html import format_percent

    def format_rates(run: Mapping[str, Any]) -> str:
        return f"EER {format_percent(run['eer'])} %, rank-1 {format_percent(run['rank1'])} %"

    template_size = (
        f", templates of {bits:,} bits" if (bits := metrics.get("template_bits")) else ""
    )
    lines = [
        f"{metrics['data']}, {metrics['protocol']}: {format_rates(metrics)}",
        f"{metrics['genuine_pairs']:,} genuine and {metrics['impostor_pairs']:,} impostor pairs"
        + template_size,
        *([f"Teacher: {format_rates(metrics['teacher'])}"] if "teacher" in metrics else []),
        f"Report: {workdir / 'report.html'}",
    ]
    print_result(args, metrics, "\n".join(lines))
