"""Commands that work on image files, and the export of a model."""

import dataclasses
import importlib.util
from argparse import Namespace
from pathlib import Path
from typing import Any

import palmjax
from palmjax.cli.arguments import (
    CROPPED_HELP,
    MODEL_HELP,
    add_command,
    print_failures,
    print_result,
)
from palmjax.errors import PalmjaxError
from palmjax.utils.files import ONNX, check_output

_MIN_ROI_SIZE, _MAX_ROI_SIZE = 16, 4096


def score_images(args: Namespace) -> None:
    """Write the distance from every probe image to every gallery image."""
    from palmjax.recognition.scoring import score_files

    encoder = palmjax.load_model(args.model)
    summary = score_files(encoder, args.gallery, args.probes, args.output, args.cropped)
    print_failures(summary.failed)
    counts = f"{summary.probes:,} probes against {summary.gallery:,} gallery images"
    text = f"{counts}, {len(summary.failed):,} failed: {summary.output}"
    print_result(args, dataclasses.asdict(summary), text)


def compare_images(args: Namespace) -> None:
    """Print the distance between two images."""
    from palmjax.recognition.scoring import compare_files

    encoder = palmjax.load_model(args.model)
    comparison = compare_files(encoder, args.first, args.second, args.cropped, args.explain)
    text = f"distance {comparison.distance:.4g}"
    if comparison.far is not None:
        text += f", false accept rate {comparison.far:.1e}"
    if comparison.extrapolated:
        text += " (extrapolated)"
    result = {key: value for key, value in vars(comparison).items() if value is not None}
    print_result(args, result, text)


def crop_images(args: Namespace) -> int:
    """Crop the palm's region of interest from whole-hand images."""
    from palmjax.roi.batch import crop_files

    if not _MIN_ROI_SIZE <= args.size <= _MAX_ROI_SIZE:
        raise PalmjaxError(f"--size must be {_MIN_ROI_SIZE} to {_MAX_ROI_SIZE}; got {args.size}.")
    summary = crop_files(args.images, args.output, args.size, args.draw, args.keypoints)
    print_failures(summary.failed)
    text = f"{summary.written:,} ROIs, {len(summary.failed):,} failed: {summary.output}"
    print_result(args, dataclasses.asdict(summary), text)
    return 0 if summary.written else 2


def export_model(args: Namespace) -> None:
    """Write a network as a graph from ROIs to templates."""
    if importlib.util.find_spec("onnx") is None:
        raise PalmjaxError("Export needs the onnx package: pip install onnx.")
    from palmjax.encoders.onnx_export import export_onnx

    check_output(args.output, ONNX, [args.model])
    export_onnx(palmjax.load_model(args.model), args.output)
    print_result(args, {"output": str(args.output)}, str(args.output))


def add_commands(commands: Any) -> None:
    """Adds this module's commands to the result of `ArgumentParser.add_subparsers`."""
    parser = add_command(commands, "export", export_model)
    parser.add_argument("--model", help=MODEL_HELP)
    parser.add_argument("--format", choices=["onnx"], default="onnx")
    parser.add_argument("-o", "--output", type=Path, required=True)

    parser = add_command(commands, "score", score_images)
    parser.add_argument("gallery", type=Path, help="an image, or a directory of them")
    parser.add_argument("probes", type=Path, help="an image, or a directory of them")
    parser.add_argument("-o", "--output", type=Path, required=True, help="a .npz or .csv file")
    parser.add_argument("--model", help=MODEL_HELP)
    parser.add_argument("--cropped", action="store_true", help=CROPPED_HELP)

    parser = add_command(commands, "compare", compare_images)
    parser.add_argument("first", type=Path)
    parser.add_argument("second", type=Path)
    parser.add_argument("--model", help=MODEL_HELP)
    parser.add_argument("--cropped", action="store_true", help=CROPPED_HELP)
    parser.add_argument("--explain", type=Path, metavar="PNG", help="draw the comparison")

    parser = add_command(commands, "roi", crop_images)
    parser.add_argument("images", type=Path, nargs="+", help="images, or directories of them")
    parser.add_argument("-o", "--output", type=Path, required=True, help="a directory")
    parser.add_argument("--size", type=int, default=128, help="the ROI's side (default: 128)")
    parser.add_argument("--draw", type=Path, metavar="DIR", help="draw the points and box here")
    parser.add_argument("--keypoints", type=Path, help="a CSV or JSON file of 14 points per image")
