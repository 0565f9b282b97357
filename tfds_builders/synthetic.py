"""Generated palms, for running everything with nothing to download."""

from collections.abc import Iterator, Sequence

from palmjax.data.dataset import compute_pixel_digest
from palmjax.data.synthetic import SESSIONS, draw_palm
from palmjax.utils.images import resize_image
from tfds_builders.base import PalmBuilder
from tfds_builders.records import Identity, ImageEntry, LoadedRoi


class Synthetic(PalmBuilder):
    """Synthetic palms in two sessions. Figures measured on them say nothing about real palms."""

    OPTIONS = ("palms", "images_per_session", "seed")

    def list_entries(self) -> list[ImageEntry]:
        return [
            ImageEntry(
                Identity.from_subject(palm // 2 + 1, is_right=palm % 2 == 1, session=session),
                f"{palm + 1:03d}/{session}_{sample + 1:02d}.png",
            )
            for palm in range(self.options.palms)
            for session in SESSIONS
            for sample in range(self.options.images_per_session)
        ]

    def load_rois(self, entries: Sequence[ImageEntry]) -> Iterator[LoadedRoi]:
        for palm in dict.fromkeys(entry.identity.palm for entry in entries):
            for _, pixels in draw_palm(self.options.seed, palm, self.options.images_per_session):
                digest = compute_pixel_digest(pixels)
                yield LoadedRoi(resize_image(pixels, *self.image_shape[1:]), digest, digest)

    def get_notes(self) -> list[str]:
        return ["These palms are synthetic. The figures say nothing about real palms."]
