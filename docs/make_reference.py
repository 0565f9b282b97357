"""Writes docs/reference.md from the code: python docs/make_reference.py"""

import argparse
import dataclasses
import inspect
import re
import typing
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import palmjax
from palmjax import models, roi
from palmjax.cli import build_parser
from palmjax.config import Config
from palmjax.encoders.base import Encoder
from palmjax.encoders.distance import Distance
from palmjax.encoders.hashing import HashingEncoder
from palmjax.losses.registry import LOSSES
from palmjax.recognition.matching import Decision

REFERENCE_PATH = Path(__file__).with_name("reference.md")

_HEADER = """# Reference

`python docs/make_reference.py` generates this page from the code, and a test keeps it current.
"""


def _format_row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _format_table(header: list[str], rows: list[list[str]]) -> str:
    return (
        "\n".join(
            [_format_row(*header), "|---" * len(header) + "|", *(_format_row(*row) for row in rows)]
        )
        + "\n"
    )


def _format_setting(prefix: str, field: dataclasses.Field) -> list[str]:
    key = "loss.NAME" if prefix + field.name == "loss.weights" else prefix + field.name
    default = "0" if key == "loss.NAME" else repr(field.default)
    values = ""
    if typing.get_origin(field.type) is typing.Literal:
        values = ", ".join(f"`{value}`" for value in typing.get_args(field.type))
    elif "range" in field.metadata:
        values = "{:g} to {:g}".format(*field.metadata["range"])
    return [f"`{key}`", f"`{default}`", values, field.metadata["doc"]]


def _generate_settings() -> Iterator[str]:
    yield "## Settings\n\nThese are the defaults of `Config()`. Each preset changes some of them.\n"
    header = ["Key", "Default", "Values", "Meaning"]
    for section in dataclasses.fields(Config):
        if dataclasses.is_dataclass(section.default):
            yield f"### {section.name}\n\n{inspect.getdoc(section.default)}\n"
            fields = dataclasses.fields(section.default)
            yield _format_table(
                header, [_format_setting(f"{section.name}.", field) for field in fields]
            )
        elif section.compare:
            yield f"### {section.name}\n\n" + _format_table(header, [_format_setting("", section)])


def _generate_losses() -> Iterator[str]:
    rows = []
    for name, loss in LOSSES.items():
        _, *parameters = inspect.signature(loss.loss_fn).parameters.values()
        settings = [
            f"`loss.{each.name}`"
            if each.name in loss.shared_settings
            else f"`loss.options.{name}.{each.name}={each.default!r}`"
            for each in parameters
        ]
        needs = ["a teacher"] * loss.needs_teacher + ["genuine pairs"] * loss.needs_genuine_pairs
        rows.append(
            [f"`{name}`", inspect.getdoc(loss.loss_fn) or "", ", ".join(settings), ", ".join(needs)]
        )
    yield "## Losses\n\n" + _format_table(["Name", "Loss", "Settings", "Needs"], rows)


def _generate_commands() -> Iterator[str]:
    yield "## Commands\n\nAll take `--json` and `--plugin=FILE.py`, and exit with 2 on failure.\n"
    (commands,) = (
        each for each in build_parser()._actions if isinstance(each, argparse._SubParsersAction)
    )
    for name, parser in commands.choices.items():
        yield f"### palmjax {name}\n\n{parser.description} {parser.epilog or ''}".rstrip() + "\n"
        rows = [
            [
                f"`{', '.join(action.option_strings) or action.dest}`",
                (action.help or "") % vars(action),
            ]
            for action in parser._actions
            if action.dest not in ("help", "json", "plugin")
        ]
        yield _format_table(["Argument", "Meaning"], rows)


def _format_signature(value: Any) -> str:
    """Leaves out annotations, whose text varies between library versions."""
    if inspect.isclass(value) and (
        "__init__" not in vars(value) or dataclasses.is_dataclass(value)
    ):
        return ""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(value).parameters.values()
        if parameter.name != "self"
    ]
    return re.sub(r"<[^>]*>", "...", str(inspect.Signature(parameters)))


def _format_definition(name: str, value: Any) -> str:
    docstring = inspect.cleandoc(value.__doc__ or inspect.getdoc(value) or "")
    indented = "\n".join(f"    {line}".rstrip() for line in docstring.splitlines())
    return f"```text\n{name}{_format_signature(value)}\n{indented}\n```\n"


def _generate_python_api() -> Iterator[str]:
    yield "## Python\n"
    definitions = {f"palmjax.{name}": getattr(palmjax, name) for name in palmjax.__all__}
    definitions |= {each.__name__: each for each in (Decision, Encoder, HashingEncoder, Distance)}
    for module in (models, roi):
        public = {f"{module.__name__}.{name}": getattr(module, name) for name in module.__all__}
        definitions |= {
            k: v for k, v in public.items() if callable(v) and v not in definitions.values()
        }
    for name, value in definitions.items():
        yield f"### {name.rpartition('.')[2]}\n\n" + _format_definition(name, value)
        for method_name, method in vars(value).items() if inspect.isclass(value) else ():
            if inspect.isfunction(method) and method.__doc__ and not method_name.startswith("_"):
                yield _format_definition(f"{value.__name__}.{method_name}", method)


def render_reference() -> str:
    """Returns the text of docs/reference.md."""
    sections = (_generate_settings, _generate_losses, _generate_commands, _generate_python_api)
    return "\n".join([_HEADER, *(part for section in sections for part in section())])


if __name__ == "__main__":
    REFERENCE_PATH.write_text(render_reference(), encoding="utf-8")
