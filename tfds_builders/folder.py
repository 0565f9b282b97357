"""Users' own images: a directory for each palm, flat file names, or a list."""

from pathlib import Path

from palmjax.errors import PalmjaxError
from tfds_builders.database import DatabaseBuilder
from tfds_builders.image_files import ImageFilesBuilder
from tfds_builders.labels import make_entries
from tfds_builders.layouts import apply_layout, find_ambiguity, infer_labels
from tfds_builders.lists import LIST_SUFFIXES, read_list
from tfds_builders.records import ImageEntry
from tfds_builders.sources import find_source_images


def is_list_file(source: str | Path) -> bool:
    """Returns whether `source` is named as a list, rather than a directory or an archive."""
    return Path(source).suffix.lower() in LIST_SUFFIXES and not Path(source).is_dir()


class Folder(ImageFilesBuilder):
    """Images labeled by their directories, by a `layout` of their paths, or by a list."""

    LAYOUT = "<palm>/<any name>.<image>, or a .txt or .csv list of paths and labels"
    OPTIONS = (*ImageFilesBuilder.OPTIONS, "root", "layout")
    HAS_FIXED_IDS = False

    def find_entries(self, source: Path) -> list[ImageEntry]:
        if is_list_file(source):
            return make_entries(read_list(source, self.options.root))
        if not (paths := find_source_images(source)):
            raise self.make_layout_error(paths)
        if self.options.layout:
            return make_entries(apply_layout(paths, self.options.layout))
        files = infer_labels(paths)
        if ambiguity := find_ambiguity(files):
            names = [
                f"--config.data.name={builder.name}"
                for builder in DatabaseBuilder.__subclasses__()
                if hasattr(builder, "PATTERN") and all(map(builder.match_path, paths.values()))
            ]
            hint = f" The paths also fit {' and '.join(names)}." if names else ""
            raise PalmjaxError(f"Cannot label the images in {source}. {ambiguity}{hint}")
        return make_entries(files)
