"""Commands that evaluate models and report on runs."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from palmjax.cli.arguments import (
    MODEL_HELP,
    WORKDIR_HELP,
    add_command,
    get_workdir,
    print_result,
    print_run,
)
from palmjax.cli.process_setup import configure_jax_process
from palmjax.config import Config, load_config, override
from palmjax.errors import PalmjaxError

if TYPE_CHECKING:
    from palmjax.reporting.tables import ResultRow

# The settings that say where a finished run's inputs are now.
_LOCATION_KEYS = ("data.source", "data.test_source", "data.root", "data.keypoints")


def _check_overrides(args: Namespace, allowed_prefixes: tuple[str, ...], command: str) -> None:
    for key in args.overrides:
        if not key.startswith(allowed_prefixes):
            raise PalmjaxError(f"config.{key} has no effect on `{command}`.")


def _print_summary(args: Namespace, rows: Sequence["ResultRow"], directory: Path) -> None:
    from palmjax.reporting.tables import format_plain_table, format_table

    text = f"{format_plain_table(format_table(rows))}\nReport: {directory / 'report.html'}"
    print_result(args, [row.to_record() for row in rows], text)


def run_evaluate(args: Namespace) -> None:
    """Evaluate a finished model, or any model's embeddings or scores, and write a report."""
    config = override(Config(), args.overrides)
    path = args.embeddings or args.scores
    _check_overrides(args, ("data.",) if path else ("data.", "imagenet_weights"), "evaluate")
    workdir = get_workdir(args, f"evaluate-{Path(path or args.model).stem}", config)
    configure_jax_process()
    from palmjax.experiments.evaluation import evaluate_model
    from palmjax.experiments.external_evaluation import evaluate_external

    if path:
        kind: Any = "embeddings" if args.embeddings else "scores"
        metrics = evaluate_external(kind, path, config.data, workdir, args.name)
    else:
        metrics = evaluate_model(args.model, config, workdir, args.name)
    print_run(args, metrics, workdir)


def run_sweep(args: Namespace) -> None:
    """Train and evaluate every combination of a grid of settings, and summarize the runs."""
    configure_jax_process()
    from palmjax.experiments import sweep

    grid = sweep.parse_grid(args.grid)
    if repeated_keys := grid.keys() & args.overrides.keys():
        raise PalmjaxError(f"{min(repeated_keys)} is set by both --grid and --config.KEY.")
    config = load_config(args.config, args.overrides)
    workdir = get_workdir(args, f"sweep-{Path(args.config).stem}", config)
    _print_summary(args, sweep.run_sweep(config, grid, workdir), workdir)


def run_summarize(args: Namespace) -> None:
    """Write one table and DET, ROC and CMC figures for finished runs."""
    from palmjax.experiments.summary import summarize_runs

    _print_summary(args, summarize_runs(args.workdirs, args.output, dict(args.label)), args.output)


def run_reproduce(args: Namespace) -> None:
    """Make a paper's tables, with our figures beside the printed ones."""
    workdir = args.workdir or Path("runs", f"reproduce-{args.paper}")
    if args.report_only:
        _check_overrides(args, (), "reproduce --report-only")
    configure_jax_process()
    from palmjax.experiments.reproduce import reproduce_paper

    only = [] if args.report_only else args.only
    cells = reproduce_paper(args.paper, args.overrides, workdir, only)
    measured_count = sum(cell.ours is not None for cell in cells)
    text = f"{measured_count} of {len(cells)} cells measured: {workdir / 'report.html'}"
    print_result(args, [vars(cell) for cell in cells], text)


def run_export_scores(args: Namespace) -> None:
    """Write a finished run's scores for pyeer and bob.measure."""
    _check_overrides(args, _LOCATION_KEYS if args.paths else (), "export-scores")
    from palmjax.evaluation.score_files import export_scores

    directory = args.output or args.workdir
    outputs = export_scores(args.workdir, directory)
    if args.paths:
        configure_jax_process()
        from palmjax.experiments.failure_analysis import export_pair_table

        outputs.append(directory / "scores.csv")
        export_pair_table(args.workdir, outputs[-1], args.overrides)
    print_result(args, list(map(str, outputs)), "\n".join(map(str, outputs)))


def run_show_failures(args: Namespace) -> None:
    """Write a page, for the owner only, with the palms of a finished run's worst pairs."""
    _check_overrides(args, _LOCATION_KEYS, "show-failures")
    from palmjax.experiments.failure_analysis import write_failures_page

    output = args.output or args.workdir / "failures.html"
    write_failures_page(args.workdir, output, args.overrides)
    print_result(args, {"output": str(output)}, str(output))


def add_commands(commands: Any) -> None:
    """Adds this module's commands to the result of `ArgumentParser.add_subparsers`."""
    parser = add_command(commands, "evaluate", run_evaluate, configurable=True)
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--model", default="default", help=f"{MODEL_HELP}, or a checkpoint")
    source.add_argument(
        "--embeddings", type=Path, metavar="FILE.npz", help="arrays path [n] and embedding [n, d]"
    )
    source.add_argument(
        "--scores", type=Path, metavar="FILE.npz", help="distances, as `palmjax score` writes them"
    )
    parser.add_argument(
        "--name", default="", help="the method's name; `summarize` averages runs that share it"
    )
    parser.add_argument("--workdir", type=Path, help=WORKDIR_HELP)

    parser = add_command(commands, "sweep", run_sweep, configurable=True)
    parser.add_argument("--config", required=True, help="a config file or a preset")
    parser.add_argument(
        "--grid",
        action="append",
        required=True,
        metavar="KEY=VALUE,...",
        help="a setting and its values, such as train.seed=0,1,2; may be repeated",
    )
    parser.add_argument("--workdir", type=Path, help=WORKDIR_HELP)

    parser = add_command(commands, "summarize", run_summarize)
    parser.add_argument(
        "workdirs", type=Path, nargs="+", help="finished workdirs, or directories that hold some"
    )
    parser.add_argument("-o", "--output", type=Path, required=True, help="the output directory")
    parser.add_argument(
        "--label", action="append", nargs=2, default=[], metavar=("OLD", "NEW"), help="rename a row"
    )

    parser = add_command(commands, "reproduce", run_reproduce, configurable=True)
    parser.add_argument("paper", choices=["bdhn", "ddh"])
    parser.add_argument("--workdir", type=Path, help=WORKDIR_HELP)
    selection = parser.add_mutually_exclusive_group()
    selection.add_argument(
        "--only", type=lambda text: text.split(","), metavar="RUN,...", help="make only these runs"
    )
    selection.add_argument(
        "--report-only", action="store_true", help="write the tables from the finished runs"
    )

    parser = add_command(commands, "export-scores", run_export_scores, configurable=True)
    parser.add_argument("workdir", type=Path)
    parser.add_argument("-o", "--output", type=Path, help="a directory (default: the workdir)")
    parser.add_argument(
        "--paths", action="store_true", help="also write scores.csv, with both paths of each pair"
    )

    parser = add_command(commands, "show-failures", run_show_failures, configurable=True)
    parser.add_argument("workdir", type=Path)
    parser.add_argument(
        "-o", "--output", type=Path, help="the page (default: failures.html in the workdir)"
    )
