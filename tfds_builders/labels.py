"""Labels as users write them, in a list or in the names of files and directories."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from palmjax.errors import PalmjaxError
from palmjax.utils.images import make_natural_sort_key
from tfds_builders.records import Identity, ImageEntry

HAND_WORD = re.compile(
    r"(?:(?<![a-z])|(?-i:(?<=[a-z])(?=Left|Right)))"  # After a separator, or in camel case.
    r"(?:(left|lh|l)|right|rh|r)(?:[ _-]*(?:hand|palm)s?)?(?![a-z])",
    re.IGNORECASE,
)

_MIN_NAMED_FRACTION = 0.8  # Random names contain a lone "l" or "r" less often than this.


@dataclass(frozen=True)
class LabeledFile:
    """An image file with the user's labels. An empty `person` makes the palm its own subject."""

    path: str
    relative_path: str
    label: str
    person: str = ""
    hand: str = ""
    session: int = 0
    subset: str = ""

    @property
    def stem(self) -> str:
        """The file's name without its extension."""
        return self.relative_path.rpartition("/")[2].rpartition(".")[0]


def find_hand(text: str) -> str:
    """Returns "left" or "right" if a word of `text` names that hand only, and otherwise ""."""
    hands = {"left" if match[1] else "right" for match in HAND_WORD.finditer(text)}
    return hands.pop() if len(hands) == 1 else ""


def group_by_label(files: Iterable[LabeledFile]) -> dict[str, list[LabeledFile]]:
    """Returns the files of each label."""
    groups = defaultdict(list)
    for file in files:
        groups[file.label].append(file)
    return groups


def find_mixed_hands(files: Sequence[LabeledFile]) -> str:
    """Describes a label whose file names or `hand` values name both hands, or returns ""."""
    for label, group in group_by_label(files).items():
        hands = {file.relative_path: find_hand(file.hand or file.stem) for file in group}
        examples = {hand: path for path, hand in hands.items() if hand}
        named_count = sum(map(bool, hands.values()))
        if len(examples) == 2 and named_count >= _MIN_NAMED_FRACTION * len(group):
            return (
                f"{label!r} has images of both hands, which are two palms: {examples['left']} and "
                f"{examples['right']}"
            )
    return ""


def assign_ids(names: Iterable[str]) -> dict[str, int]:
    """Numbers the distinct `names` from 0, in natural order."""
    ordered = sorted(sorted(set(names)), key=make_natural_sort_key)
    return {name: index for index, name in enumerate(ordered)}


def make_entries(files: Sequence[LabeledFile]) -> list[ImageEntry]:
    """Numbers the palms and the subjects in the natural order of their names.

    Raises:
        PalmjaxError: If one label is given to two subjects.
    """
    subjects: dict[str, str] = {}
    for file in files:
        if (person := subjects.setdefault(file.label, file.person)) != file.person:
            raise PalmjaxError(
                f"The palm {file.label!r} is given to two subjects, {person!r} and "
                f"{file.person!r}. Each palm needs a label of its own."
            )
    palm_ids = assign_ids(subjects)
    subject_ids = assign_ids(person or label for label, person in subjects.items())
    return [
        ImageEntry(
            Identity(
                palm_ids[file.label],
                subject_ids[file.person or file.label],
                file.label,
                file.hand,
                file.session,
                file.subset,
            ),
            file.relative_path,
            file.path,
        )
        for file in sorted(files, key=lambda file: make_natural_sort_key(file.path))
    ]
