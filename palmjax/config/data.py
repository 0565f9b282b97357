"""The `data` section of a config."""

from dataclasses import dataclass
from typing import Literal

from palmjax.config.fields import make_field

ProtocolName = Literal[
    "half",
    "cross_session",
    "all_pairs",
    "all_pairs_fit",
    "open_set",
    "open_set_all_pairs",
    "cross_domain",
    "validation",
    "validation_closed",
]


@dataclass(frozen=True)
class SourceConfig:
    """One source of images."""

    name: str = make_field("synthetic", "The name of a registered TFDS builder.")
    source: str = make_field("", "The directory, archive or list file that the builder reads.")
    subset: str = make_field(
        "", "One subset of the database, such as a band. Required if the source has several."
    )
    sessions: tuple[int, ...] = make_field((), "The sessions to keep. Empty keeps all.")
    images: Literal["auto", "rois", "hands"] = make_field(
        "auto", "Whether the images are ROIs or whole hands. `auto` inspects them."
    )
    keypoints: str = make_field("", "A file of 14 key points for each whole-hand image.")
    palms: int = make_field(100, "`synthetic`: the number of palms.", 4, 100_000)
    images_per_session: int = make_field(
        10, "`synthetic`: the number of images of each palm in each session.", 1, 1000
    )
    seed: int = make_field(0, "`synthetic`: the seed that generates the palms.", 0, 2**31 - 1)
    root: str = make_field(
        "", "`folder`: the directory of a list's images, if they have moved since it was made."
    )
    layout: str = make_field(
        "", "`folder`: where the paths have their labels, such as `{subset}/{person}_{hand}_*`."
    )
    min_images_per_palm: int = make_field(1, "Drops the palms with fewer images.", 1, 100_000)
    max_images_per_palm: int | None = make_field(
        None, "Keeps the first images of each palm, evenly from its sessions.", 2, 100_000
    )


@dataclass(frozen=True)
class DataConfig(SourceConfig):
    """The images of an experiment, and the protocol that splits them."""

    protocol: ProtocolName = make_field(
        "half", "The rule that assigns images to training, the gallery and the probes."
    )
    known_share: float = make_field(
        0.5, "Open-set and validation protocols: the fraction of subjects that train.", 0.1, 0.9
    )
    split_seed: int | None = make_field(
        None,
        "Shuffles the subjects before a protocol splits them. `None` keeps them in name order.",
        0,
        2**31 - 1,
    )
    extra_train: tuple[str, ...] = make_field(
        (), "More sources to train on, each written `NAME[/SUBSET]:SOURCE`. They are not tested."
    )
    test_name: str = make_field("", "`cross_domain`: the probes' builder. Empty repeats `name`.")
    test_source: str = make_field("", "`cross_domain`: the probes' source.")
    test_subset: str = make_field("", "`cross_domain`: the probes' subset.")
    gallery_subset: str = make_field(
        "", "`cross_domain`: the gallery's subset. Empty uses the probes' subset."
    )
