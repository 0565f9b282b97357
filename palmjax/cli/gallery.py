"""Commands for a gallery of people."""

import dataclasses
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import palmjax
from palmjax.cli.arguments import (
    CROPPED_HELP,
    MODEL_HELP,
    add_command,
    print_failures,
    print_result,
)
from palmjax.errors import UnusableImage

if TYPE_CHECKING:
    from palmjax.recognition.gallery import Enrollment, Gallery


def enroll_subject(args: Namespace) -> None:
    """Add a person's palms to a gallery, which is created if it is absent."""
    with _open_gallery(args, create=True) as gallery:
        enrollment = gallery.enroll(
            args.name, args.images, args.cropped, args.allow_duplicate, args.allow_extra_palms
        )
    _print_enrollment(args, enrollment)


def enroll_directory(args: Namespace) -> int:
    """Enroll each subdirectory under its name. Exits with 2 if anything was left out."""
    with _open_gallery(args, create=True) as gallery:
        enrollment = gallery.enroll_folder(
            args.directory, args.cropped, args.allow_duplicate, args.allow_extra_palms
        )
    _print_enrollment(args, enrollment)
    return 2 if enrollment.failed else 0


def verify_palm(args: Namespace) -> int:
    """Check that a palm is a person's. Exits with 0 for a match, 1 for none, 2 for an error."""
    return _print_decision(args, args.name)


def identify_palm(args: Namespace) -> int:
    """Find whose palm it is. Exits with 0 if found, 1 for nobody, 2 for an error."""
    return _print_decision(args, None)


def list_subjects(args: Namespace) -> None:
    """List the people in a gallery, with their numbers of templates."""
    with _open_gallery(args) as gallery:
        counts = gallery.people()
    lines = [
        f"{count}\t{name if name.isprintable() else repr(name)}" for name, count in counts.items()
    ]
    print_result(args, counts, "\n".join(lines) or "Nobody is enrolled.")


def remove_subject(args: Namespace) -> None:
    """Erase a person from a gallery."""
    with _open_gallery(args) as gallery:
        template_count = gallery.remove(args.name)
    print_result(args, {"removed": template_count}, f"{template_count:,} templates erased")


def recalibrate_gallery(args: Namespace) -> None:
    """Store a new calibration of a gallery's model, keeping everyone enrolled."""
    with palmjax.Gallery(args.gallery, create=False) as gallery:
        gallery.recalibrate(args.model)
    result = {"gallery": str(args.gallery), "model": args.model}
    print_result(args, result, f"{args.gallery} now uses the calibration of {args.model}")


def _open_gallery(args: Namespace, create: bool = False) -> "Gallery":
    options = {key: vars(args)[key] for key in ("model", "far") if vars(args).get(key) is not None}
    return palmjax.Gallery(args.gallery, create=create, **options)


def _print_enrollment(args: Namespace, enrollment: "Enrollment") -> None:
    print_failures(enrollment.failed)
    text = f"{enrollment.added:,} templates added, {len(enrollment.failed):,} left out"
    print_result(args, dataclasses.asdict(enrollment), text)


def _print_decision(args: Namespace, name: str | None) -> int:
    """Verifies `name`, or identifies if it is None, and returns the exit status."""
    with _open_gallery(args) as gallery:
        try:
            if name is None:
                decision = gallery.identify(args.image, args.cropped, args.explain)
                text = decision.name or "nobody"
            else:
                decision = gallery.verify(name, args.image, args.cropped, args.explain)
                text = "match" if decision else "no match"
        except UnusableImage as error:
            if args.json:
                failure = {"unusable": str(error), "reason": error.reason}
                print_result(args, {"match": False, "name": None, **failure}, "")
            raise UnusableImage(f"{args.image}: {error}", error.reason, error.value) from error
    print_result(args, dataclasses.asdict(decision), text)
    return 0 if decision else 1


def add_commands(commands: Any) -> None:
    """Adds this module's commands to the result of `ArgumentParser.add_subparsers`."""
    enroll = add_command(commands, "enroll", enroll_subject)
    enroll_folder = add_command(commands, "enroll-folder", enroll_directory)
    verify = add_command(commands, "verify", verify_palm)
    identify = add_command(commands, "identify", identify_palm)
    listing = add_command(commands, "list", list_subjects)
    remove = add_command(commands, "remove", remove_subject)
    recalibrate = add_command(commands, "recalibrate", recalibrate_gallery)

    for parser in (enroll, enroll_folder, verify, identify, listing, remove, recalibrate):
        parser.add_argument("gallery", type=Path, help="the gallery's file")
    for parser in (enroll, verify, remove):
        parser.add_argument("name")
    enroll.add_argument("images", type=Path, nargs="+", help="images, or directories of them")
    enroll_folder.add_argument("directory", type=Path, help="has a subdirectory for each person")
    recalibrate.add_argument("--model", required=True, help="the output of `palmjax calibrate`")
    for parser in (enroll, enroll_folder):
        parser.add_argument(
            "--allow-duplicate", action="store_true", help="accept a palm that has another name"
        )
        parser.add_argument(
            "--allow-extra-palms", action="store_true", help="accept more than two palms per name"
        )
    for parser in (verify, identify):
        parser.add_argument("image", type=Path)
        parser.add_argument(
            "--explain",
            nargs="?",
            const="explanation.png",
            metavar="PNG",
            help="draw the probe's ROI and the decision (default: %(const)s)",
        )
    for parser in (enroll, enroll_folder, verify, identify):
        parser.add_argument("--cropped", action="store_true", help=CROPPED_HELP)
        parser.add_argument("--far", type=float, help="false accepts per attempt (default: 1e-4)")
        parser.add_argument(
            "--model",
            help=f"for a new gallery, {MODEL_HELP}; for an existing one, a recalibration of its "
            "model, for this command only",
        )
