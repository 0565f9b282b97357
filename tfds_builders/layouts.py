"""Labeling images by their paths: from a `layout` template, or by inference."""

import dataclasses
import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from palmjax.errors import PalmjaxError, format_truncated_list, make_unknown_name_error
from palmjax.utils.images import SUFFIXES, make_natural_sort_key
from tfds_builders.labels import (
    HAND_WORD,
    LabeledFile,
    assign_ids,
    find_hand,
    find_mixed_hands,
    group_by_label,
)

_LABEL_FIELDS = ("palm", "person", "hand")
_FIELDS = (*_LABEL_FIELDS, "session", "subset")
_SESSION_DIRECTORY = re.compile(r"session[ _-]*(\d{1,9})", re.IGNORECASE)
_FLAT_NAME = re.compile(r"(\d{3,6})[_-]\d{1,4}\.\w+")  # The palm and the sample: 0001_0001.bmp.
_CONDITION_WORD = re.compile(
    r"(?<![a-z])(train(ing)?|val(id(ation)?)?|test(ing)?|gallery|probes?|query|enroll?(ment)?"
    r"|blue|green|red|n?ir|rgb|wht|flash|nature|(session|day|visit)[ _-]*\d+)(?![a-z])"
)
_WAVELENGTHS = {"460", "630", "700", "850", "940", "wht"}
# A palm's own files may start with a few sessions or dates, but not with several ids.
_MAX_PREFIX_COUNT = 3
_ID_PREFIX = re.compile(r"\D*(?!20\d\d)\d{3,5}")


def compile_layout(layout: str) -> tuple[re.Pattern[str], list[str]]:
    """Compiles a template such as `*/{person}_{hand}_*`.

    Args:
        layout: Describes the end of each path. `*` and a field in braces match any text within
            one directory's or file's name. The extension is ignored.

    Returns:
        A pattern for paths without extensions, and the field of each of its groups.

    Raises:
        PalmjaxError: If a field is unknown, or the fields do not identify a palm.
    """
    template = layout.replace("\\", "/").strip("/")
    if template.lower().endswith((*SUFFIXES, ".*")):
        template = template.rpartition(".")[0]
    parts = re.split(r"\{(\w*)\}", template)
    fields = parts[1::2]
    if unknown := [field for field in fields if field not in _FIELDS]:
        raise make_unknown_name_error("field of config.data.layout", unknown[0], _FIELDS)
    if "palm" not in fields and not {"person", "hand"} <= set(fields):
        raise PalmjaxError(
            f"config.data.layout needs {{palm}}, or {{person}} and {{hand}}; got {layout!r}."
        )
    literals = [re.escape(text).replace(r"\*", "[^/]*") for text in parts[::2]]
    return re.compile(f"(?:^|/){'([^/]+?)'.join(literals)}$", re.IGNORECASE), fields


def apply_layout(paths: Mapping[str, str], layout: str) -> list[LabeledFile]:
    """Labels files by a template. A label joins the palm, person and hand fields with slashes.

    Args:
        paths: Absolute paths by relative path.
        layout: A template for `compile_layout`.

    Returns:
        The labeled files. Sessions that are not numbers are numbered from 1, in name order.

    Raises:
        PalmjaxError: If the template is invalid, or a path does not fit it.
    """
    pattern, fields = compile_layout(layout)
    files, sessions = [], []
    for relative_path, path in paths.items():
        if not (match := pattern.search(relative_path.rpartition(".")[0])):
            raise PalmjaxError(f"{relative_path} does not fit config.data.layout={layout!r}.")
        captures = list(zip(fields, match.groups(), strict=True))
        values = {name: "/".join(v for field, v in captures if field == name) for name in _FIELDS}
        label = "/".join(value for field, value in captures if field in _LABEL_FIELDS)
        hand = find_hand(values["hand"])
        files.append(
            LabeledFile(path, relative_path, label, values["person"], hand, 0, values["subset"])
        )
        sessions.append(values["session"])
    if "session" not in fields:
        return files
    numbers = {name: index + 1 for name, index in assign_ids(sessions).items()}
    if all(re.fullmatch(r"[0-9]{1,9}", name) for name in numbers):
        numbers = {name: int(name) for name in numbers}
    return [
        dataclasses.replace(file, session=numbers[name])
        for file, name in zip(files, sessions, strict=True)
    ]


def infer_labels(paths: Mapping[str, str]) -> list[LabeledFile]:
    """Labels files by their directories, or by flat names such as `0001_0001.bmp`.

    A directory named `sessionN` gives the session. Two labels that differ only in a word for the
    hand are one subject's palms. Check the result with `find_ambiguity`.

    Args:
        paths: Absolute paths by relative path.

    Returns:
        The labeled files. A file that is in no palm's directory has an empty label.
    """
    files = []
    for relative_path, path in paths.items():
        directories, session = [], 0
        for name in relative_path.split("/")[:-1]:
            if match := _SESSION_DIRECTORY.fullmatch(name):
                session = int(match[1])
            else:
                directories.append(name)
        files.append(LabeledFile(path, relative_path, "/".join(directories), session=session))
    if len({_remove_hand_directories(label) for label in group_by_label(files)}) == 1:
        files = _parse_flat_names(files) or files
    return _group_hands(files)


def _remove_hand_directories(label: str) -> tuple[str, ...]:
    return tuple(name for name in label.split("/") if name and not HAND_WORD.fullmatch(name))


def _parse_flat_names(files: Sequence[LabeledFile]) -> list[LabeledFile]:
    """Returns the files labeled by their names, or nothing if any name has another form."""
    labeled = []
    for file in files:
        if not (match := _FLAT_NAME.fullmatch(file.relative_path.rpartition("/")[2])):
            return []
        hands = filter(HAND_WORD.fullmatch, file.label.split("/"))
        labeled.append(dataclasses.replace(file, label="/".join([match[1], *hands])))
    return labeled


def _group_hands(files: Sequence[LabeledFile]) -> list[LabeledFile]:
    hands = {label: find_hand(label) for label in group_by_label(files)}
    labels_by_subject = defaultdict(list)
    for label in filter(hands.get, hands):
        labels_by_subject[HAND_WORD.sub("", label)].append(label)
    subjects = {
        label: min(labels, key=make_natural_sort_key)
        for labels in labels_by_subject.values()
        for label in labels
    }
    return [
        dataclasses.replace(file, person=subjects[file.label], hand=hands[file.label])
        if file.label in subjects
        else file
        for file in files
    ]


def find_ambiguity(files: Sequence[LabeledFile]) -> str:
    """Says why the result of `infer_labels` may not be one label for each palm, or returns "".

    The text is complete sentences, and suggests a value of `config.data.layout`.
    """
    groups = group_by_label(files)
    if len(groups) == 1 or "" in groups:
        example = groups.get("", files)[0].relative_path
        return (
            f"{example} is not in a directory of its own palm. Move it into one, or describe the "
            "file names, as in --config.data.layout='{palm}_*'."
        )
    if mixed_hands := find_mixed_hands(files):
        return (
            f"{mixed_hands}. Give each hand a directory, or describe the file names, as in "
            "--config.data.layout='{person}/*_{hand}_*'."
        )
    return _find_split_palm(list(groups)) or _find_shared_directory(groups)


def _find_split_palm(labels: list[str]) -> str:
    """Looks for two directories that may hold the same palm."""
    label_set = set(labels)
    by_leaf_name: dict[str, tuple[str, tuple[str, ...]]] = {}
    by_plain_name: dict[str, str] = {}
    for label in labels:
        if (parent := label.rpartition("/")[0]) in label_set:
            return (
                f"The directory {parent!r} holds both images and the directory {label!r}, which "
                "may be the same palm. Keep each palm's images in one directory, or give a list."
            )
        *parents, leaf = _remove_hand_directories(label) or ("",)
        other, other_parents = by_leaf_name.setdefault(leaf.casefold(), (label, tuple(parents)))
        if other_parents == tuple(parents):
            other = by_plain_name.setdefault(_CONDITION_WORD.sub("", label.casefold()), label)
        if other != label and other.casefold() != label.casefold():
            return (
                f"The directories {other!r} and {label!r} may be splits, bands or sessions rather "
                "than two palms. Say which name is the palm: --config.data.layout='*/{palm}/*', "
                "'{subset}/{palm}/*' or '{palm}/{session}/*'; or '{palm}/{palm}/*' if every "
                "directory is another palm."
            )
    return ""


def _find_shared_directory(groups: Mapping[str, list[LabeledFile]]) -> str:
    """Looks for directories that are bands, or whose file names start with many prefixes."""
    prefixes = {}
    for label, files in groups.items():
        matches = (re.match(r"(\D*\d+|[^ _-]+)[ _-]", file.stem) for file in files)
        counts = Counter(match[1] for match in matches if match)
        prefixes[label] = [prefix for prefix, count in counts.items() if count > 1]
    label = max(prefixes, key=lambda label: len(prefixes[label]))
    has_ids = all(map(_ID_PREFIX.fullmatch, prefixes[label]))
    max_count = 1 if has_ids else max(len(groups), _MAX_PREFIX_COUNT)
    are_bands = {name.rpartition("/")[2].lower() for name in groups} <= _WAVELENGTHS
    if statistics.median(map(len, prefixes.values())) <= max_count and not are_bands:
        return ""
    names = format_truncated_list(prefixes[label] or [file.stem for file in groups[label]], 3)
    return (
        f"The directory {label!r} seems to hold many palms, since its file names start with "
        f"{names}. Say which name is the palm: "
        "--config.data.layout='{subset}/{palm}_*', or '{palm}/*' if each directory is one palm."
    )
