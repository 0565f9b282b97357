"""Histograms on disk, and the score files that other tools read."""

import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from palmjax.errors import PalmjaxError
from palmjax.evaluation.metrics import ScoreHistograms
from palmjax.evaluation.pairs import ScoredPairs, split_probe_indices
from palmjax.utils.files import FileKind, check_output, make_table_kind, write_atomically
from palmjax.utils.tables import escape_spreadsheet_text, write_csv

PAIRS_FILE = "pairs.npz"

_PAIR_COLUMNS = ("probe", "gallery", "genuine", "score")
PAIR_TABLE = make_table_kind("a table of scored pairs", _PAIR_COLUMNS)

_SCORE_LIST = FileKind("a score file", rb"(-?1 )?-?[\d.e+-]+\n")
_STORED_KEYS = {
    "genuine": "genuine",
    "impostor": "impostor",
    "bin_distances": "bin_distances",
    "ranks": "rank",
    "rank_subjects": "rank_person",
}
_PAIRS_PER_WRITE = 2**20


def save_histograms(workdir: Path, histograms_by_code: Mapping[str, ScoreHistograms]) -> None:
    """Writes pairs.npz. The run's own code has the key "", and others prefix their arrays."""
    arrays = {
        f"{code}/{key}".lstrip("/"): getattr(histograms, field)
        for code, histograms in histograms_by_code.items()
        for field, key in _STORED_KEYS.items()
    }
    with write_atomically(workdir / PAIRS_FILE) as temporary_path:
        np.savez_compressed(temporary_path, **arrays)


def load_histograms(workdir: Path) -> dict[str, ScoreHistograms]:
    """Reads what `save_histograms` wrote, in this or an earlier version.

    Raises:
        PalmjaxError: If pairs.npz is absent or damaged.
    """
    path = workdir / PAIRS_FILE
    if not path.exists():
        raise PalmjaxError(f"{workdir} holds no finished run: it has no {PAIRS_FILE}.")
    try:
        with np.load(path) as file:
            arrays = dict(file)
        if "level_size" in arrays:  # Version 1.
            bin_count = arrays["genuine"].shape[1] - 1
            arrays["bin_distances"] = np.arange(bin_count) * arrays["level_size"]
        codes = dict.fromkeys(["", *(key.rpartition("/")[0] for key in arrays)])
        return {
            code: ScoreHistograms(
                **{name: arrays[f"{code}/{key}".lstrip("/")] for name, key in _STORED_KEYS.items()}
            )
            for code in codes
        }
    except (EOFError, KeyError, ValueError, zipfile.BadZipFile) as error:
        raise PalmjaxError(f"{path} is damaged: {error}") from error


def _format_scores(counts: np.ndarray, distances: np.ndarray, prefix: str) -> Iterator[str]:
    """Yields one line for each pair. Failures to acquire score below every other pair."""
    failure_distance = distances[-1] + (np.diff(distances).max(initial=0) or 1)
    scores = (0 - np.append(distances, failure_distance)).tolist()
    for index in np.flatnonzero(counts):
        for start in range(0, counts[index], _PAIRS_PER_WRITE):
            yield f"{prefix}{scores[index]}\n" * min(_PAIRS_PER_WRITE, counts[index] - start)


def export_scores(workdir: Path, output_directory: Path) -> list[Path]:
    """Writes every pair's similarity, the negated distance, for pyeer and for bob.measure.

    Returns:
        The paths of genuine.txt, impostor.txt and bob.txt.

    Raises:
        PalmjaxError: If `workdir` holds no finished run, or an output is a file of another kind.
    """
    histograms = load_histograms(workdir)[""]
    genuine, impostor = histograms.genuine.sum(0), histograms.impostor.sum(0)
    sections_by_path = {
        output_directory / "genuine.txt": [(genuine, "")],
        output_directory / "impostor.txt": [(impostor, "")],
        output_directory / "bob.txt": [(genuine, "1 "), (impostor, "-1 ")],
    }
    for path in sections_by_path:
        check_output(path, _SCORE_LIST)
    for path, sections in sections_by_path.items():
        with write_atomically(path) as temporary_path, temporary_path.open("w") as file:
            for counts, prefix in sections:
                file.writelines(_format_scores(counts, histograms.bin_distances, prefix))
    return list(sections_by_path)


def write_pair_table(
    path: Path, pairs: ScoredPairs, probe_paths: Sequence[str], gallery_paths: Sequence[str]
) -> None:
    """Writes a `PAIR_TABLE`: each pair's two paths, 1 if it is genuine, and its similarity."""
    probe_names, gallery_names = (
        np.array([escape_spreadsheet_text(name) for name in names], object)
        for names in (probe_paths, gallery_paths)
    )

    def generate_rows() -> Iterator[tuple]:
        blocks = split_probe_indices(len(probe_names), len(gallery_names))
        for probe_indices in tqdm(blocks, "Writing pairs", leave=False, delay=1):
            block = pairs.list_pairs(probe_indices, np.arange(len(gallery_names)))
            yield from zip(
                probe_names[block["probe"]],
                gallery_names[block["gallery"]],
                block["is_genuine"].astype(int).tolist(),
                (0 - block["distance"]).tolist(),
                strict=True,
            )

    write_csv(path, _PAIR_COLUMNS, generate_rows())
