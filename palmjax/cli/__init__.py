"""The `palmjax` command. Each handler imports what it needs, so that --help starts quickly."""

import argparse
import os
import sys
from collections.abc import Sequence

import palmjax
from palmjax.cli import analysis, datasets, gallery, images, training
from palmjax.cli.arguments import split_overrides
from palmjax.cli.process_setup import configure_process
from palmjax.errors import PalmjaxError
from palmjax.utils.plugins import import_python_file

EXIT_ERROR, EXIT_INTERRUPTED = 2, 130


def build_parser() -> argparse.ArgumentParser:
    """Returns the parser of every command. It does not handle `--config.KEY=VALUE` flags."""
    parser = argparse.ArgumentParser(
        "palmjax", description="Palmprint recognition by deep hashing."
    )
    parser.add_argument("--version", action="version", version=palmjax.__version__)
    parser.add_argument("--plugin", action="append", dest="global_plugins", help=argparse.SUPPRESS)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for group in (training, analysis, datasets, gallery, images):
        group.add_commands(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one command.

    Args:
        argv: The arguments after the program's name. None takes them from `sys.argv`.

    Returns:
        The exit status: 0 for success, 1 only for a usable palm that did not match, 2 for any
        failure, and 130 after an interrupt. With `PALMJAX_TRACEBACK=1` in the environment, a
        failure raises instead.
    """
    configure_process()
    try:
        return _run_command(sys.argv[1:] if argv is None else argv)
    except KeyboardInterrupt:
        print("palmjax: interrupted. Run the same command to resume.", file=sys.stderr)
        return EXIT_INTERRUPTED
    except Exception as error:  # Python's own status for an exception, 1, would mean "no match".
        if os.environ.get("PALMJAX_TRACEBACK"):
            raise
        print(f"palmjax: error: {_describe_error(error)}", file=sys.stderr)
        return EXIT_ERROR


def _run_command(argv: Sequence[str]) -> int:
    remaining_argv, overrides = split_overrides(argv)
    args = build_parser().parse_args(remaining_argv)
    if overrides and "overrides" not in args:
        raise PalmjaxError(f"This command takes no --config.{next(iter(overrides))}.")
    args.overrides = overrides
    for plugin in [*(args.global_plugins or ()), *args.plugin]:
        import_python_file(plugin)
    return args.handler(args) or 0


def _describe_error(error: Exception) -> str:
    message = " ".join(str(error).splitlines())
    if isinstance(error, PalmjaxError | OSError):
        return message
    if isinstance(error, MemoryError):
        return f"Out of memory. {message}"
    return f"{type(error).__name__}: {message} (Set PALMJAX_TRACEBACK=1 for the traceback.)"
