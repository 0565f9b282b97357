"""Commands that inspect datasets."""

from argparse import Namespace
from collections.abc import Collection
from pathlib import Path
from typing import Any

from palmjax.cli.arguments import WORKDIR_HELP, add_command, print_result
from palmjax.config import Config, DataConfig, SourceConfig, override
from palmjax.errors import PalmjaxError


def _parse_data_config(args: Namespace, command: str, field_names: Collection[str]) -> DataConfig:
    """Returns the `data` section, after checking that only `field_names` were set."""
    from palmjax.experiments.data_validation import validate_data_config

    data = override(Config(), args.overrides).data
    if unused := sorted(set(args.overrides) - {f"data.{name}" for name in field_names}):
        raise PalmjaxError(f"config.{unused[0]} has no effect on {command}.")
    validate_data_config(data)
    return data


def run_export_split(args: Namespace) -> None:
    """Write a protocol's training, gallery and probe images as a CSV."""
    from palmjax.experiments.split_export import export_split

    data = _parse_data_config(args, "export-split", DataConfig.__dataclass_fields__)
    counts = export_split(data, args.output)
    summary = ", ".join(f"{count:,} {name}" for name, count in counts.items())
    result = {"output": str(args.output), "protocol": data.protocol, **counts}
    print_result(args, result, f"{data.name}, {data.protocol}: {summary} rows in {args.output}")


def run_audit(args: Namespace) -> None:
    """Find model-suspected label errors and duplicate palms in a dataset."""
    from palmjax.experiments.audit import AUDIT_FILE, AUDIT_PAGE, audit_source

    data = _parse_data_config(args, "audit", SourceConfig.__dataclass_fields__)
    name = "-".join(filter(None, ["audit", data.name, data.subset])).replace("/", "-")
    workdir = args.workdir or Path("runs", name)
    result = audit_source(args.model, data, workdir)
    lines = [
        f"{len(result['findings']):,} model-suspected findings in {result['images']:,} images"
        f" ({len(result['unusable']):,} unusable)",
        *(f"  {kind}: {count:,}" for kind, count in result["counts"].items() if count),
        f"List: {workdir / AUDIT_FILE}",
        f"Page, which shows palms: {workdir / AUDIT_PAGE}",
    ]
    print_result(args, result, "\n".join(lines))


def add_commands(commands: Any) -> None:
    """Adds this module's commands to the subparsers action `commands`."""
    parser = add_command(commands, "export-split", run_export_split, configurable=True)
    parser.add_argument(
        "-o", "--output", type=Path, default=Path("split.csv"), help="default: split.csv"
    )

    parser = add_command(commands, "audit", run_audit, configurable=True)
    parser.add_argument("--model", default="default", help="a calibrated model (default: default)")
    parser.add_argument("--workdir", type=Path, help=WORKDIR_HELP)
