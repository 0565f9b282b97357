"""`evaluate --embeddings` and `--scores`, the failures page and the exported pairs."""

import csv
import json
import shutil
import stat

import numpy as np
import pytest

from palmjax.cli import main
from palmjax.utils.images import write_image

COMPARED_KEYS = ("eer", "eer_interval", "rank1", "tar_at_far", "genuine_pairs", "impostor_pairs")


@pytest.fixture(scope="module")
def source(tmp_path_factory, rois):
    directory = tmp_path_factory.mktemp("palms")
    for palm, index in np.ndindex(6, 4):
        name = "=<b>" if palm == 0 else palm
        write_image(directory / f"{name}/{index}.png", rois[palm, index])
    return directory


@pytest.fixture
def arrays(source, rng):
    paths = sorted(path.relative_to(source).as_posix() for path in source.rglob("*.png"))
    embeddings = np.repeat(rng.normal(size=(6, 8)), 4, axis=0) + rng.normal(size=(24, 8))
    return {"path": np.array(paths), "embedding": embeddings}


def make_flags(source, workdir):
    return ["--config.data.name=folder", f"--config.data.source={source}", f"--workdir={workdir}"]


def read_metrics(workdir):
    return json.loads((workdir / "metrics.json").read_text())


@pytest.fixture
def evaluate(source, tmp_path):
    def run(kind, arrays, name="run"):
        np.savez(tmp_path / f"{name}.npz", **arrays)
        flags = make_flags(source, tmp_path / name)
        return main(["evaluate", f"--{kind}={tmp_path / name}.npz", *flags])

    return run


def to_scores(arrays):
    vectors = arrays["embedding"] / np.linalg.norm(arrays["embedding"], axis=1, keepdims=True)
    return {"probe": arrays["path"], "gallery": arrays["path"], "distance": 1 - vectors @ vectors.T}


def test_scores_of_palmjax_score_give_the_model_metrics(source, tmp_path):
    scores = str(tmp_path / "scores.npz")
    assert main(["score", str(source), str(source), "--model=bocv", "--cropped", "-o", scores]) == 0
    assert main(["evaluate", "--scores", scores, *make_flags(source, tmp_path / "a")]) == 0
    assert main(["evaluate", "--model=bocv", *make_flags(source, tmp_path / "b")]) == 0
    external, own = read_metrics(tmp_path / "a"), read_metrics(tmp_path / "b")
    assert [external[key] for key in COMPARED_KEYS] == [own[key] for key in COMPARED_KEYS]
    assert external["d_prime"] == pytest.approx(own["d_prime"], rel=1e-5)
    assert external["worst_pairs"]["impostor"][0] == pytest.approx(
        own["worst_pairs"]["impostor"][0]
    )


def test_row_order_and_path_spelling_do_not_matter(evaluate, arrays, tmp_path):
    paths = [f".\\palms\\{path}".replace("/", "\\").encode() for path in arrays["path"][::-1]]
    assert evaluate("embeddings", {"path": paths, "embedding": arrays["embedding"][::-1]}, "a") == 0
    assert evaluate("scores", to_scores(arrays), "b") == 0
    first, second = read_metrics(tmp_path / "a"), read_metrics(tmp_path / "b")
    assert [first[key] for key in COMPARED_KEYS] == [second[key] for key in COMPARED_KEYS]
    assert 0 < first["eer"] < 0.5 and first["template_bits"] == 8 * 64


def set_row(array, index, value):
    array = array.copy()
    array[index] = value
    return array


@pytest.mark.parametrize(
    ("change_fn", "message"),
    [
        (
            lambda p, e: (p[1:], e[1:]),
            "missing from 'path', which holds paths such as '1/1.png': 1/0",
        ),
        (lambda p, e: (set_row(p, 0, "2/3.png"), e), "must list each image once: 2/3.png"),
        (lambda p, e: (p, set_row(e, (5, 0), np.nan)), "non-finite embeddings: 2/1.png"),
        (lambda p, e: (p, set_row(e, 5, 0)), "cosine is undefined: 2/1.png"),
        (lambda p, e: (p, e[1:]), "is float64 [23, 8]; expected numbers [24, d]"),
        (lambda p, e: (p.astype(object), e), "dtype=str"),
        (
            lambda p, e: ([f"{band}/{path}" for band in "ab" for path in p], np.vstack([e, e])),
            "repeated names of the same images: a/1/0.png, b/1/0.png",
        ),
    ],
)
def test_invalid_embeddings_are_named(evaluate, arrays, capsys, tmp_path, change_fn, message):
    assert evaluate("embeddings", dict(zip(arrays, change_fn(*arrays.values()), strict=True))) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run/metrics.json").exists()


def test_invalid_scores_are_named(evaluate, arrays, capsys):
    scores = to_scores(arrays)
    assert (
        evaluate("scores", scores | {"distance": set_row(scores["distance"], (3, 4), np.inf)}) == 2
    )
    assert "non-finite distances: 1/3.png (against 2/0.png)" in capsys.readouterr().err
    assert evaluate("scores", scores | {"distance": -scores["distance"]}) == 2
    assert "negate similarities" in capsys.readouterr().err
    assert evaluate("scores", arrays) == 2
    assert "the arrays probe, gallery, distance" in capsys.readouterr().err


def test_failed_images_are_failures_to_acquire(evaluate, arrays, tmp_path):
    remaining = {name: np.delete(array, 3, axis=0) for name, array in arrays.items()}
    assert evaluate("embeddings", remaining | {"failed": ["1/3.png"]}) == 0
    metrics = read_metrics(tmp_path / "run")
    assert (metrics["genuine_pairs"], metrics["impostor_pairs"]) == (24, 110)
    assert metrics["no_roi_rate"] == 1 / 24 and metrics["rank10"] == 11 / 12


def test_exported_pairs_carry_both_paths(evaluate, arrays, tmp_path, capsys):
    assert evaluate("embeddings", arrays) == 0
    assert main(["export-scores", str(tmp_path / "run"), "--paths"]) == 0
    with (tmp_path / "run/scores.csv").open() as file:
        rows = list(csv.DictReader(file))
    indices = {path.replace("=", "'="): index for index, path in enumerate(arrays["path"])}
    distances = to_scores(arrays)["distance"]
    assert len(rows) == 144
    for row in rows:
        probe, gallery = indices[row["probe"]], indices[row["gallery"]]
        assert float(row["score"]) == pytest.approx(-distances[probe, gallery])
        assert int(row["genuine"]) == (probe // 4 == gallery // 4)
    genuine = sorted(float(row["score"]) for row in rows if row["genuine"] == "1")
    np.testing.assert_allclose(np.sort(np.loadtxt(tmp_path / "run/genuine.txt")), genuine)

    np.savez(
        tmp_path / "run.npz", path=arrays["path"], embedding=np.roll(arrays["embedding"], 2, 0)
    )
    assert main(["export-scores", str(tmp_path / "run"), "--paths"]) == 2
    assert "has changed since the run" in capsys.readouterr().err


def test_only_the_private_page_shows_palms(source, tmp_path):
    shutil.copytree(source, tmp_path / "palms")
    shutil.copy(source / "2/0.png", tmp_path / "palms/=<b>/3.png")  # A label error.
    workdir = tmp_path / "run"
    assert main(["evaluate", "--model=bocv", *make_flags(tmp_path / "palms", workdir)]) == 0
    worst_pairs = read_metrics(workdir)["worst_pairs"]
    assert worst_pairs["impostor"][0] == {
        "probe": "=<b>/3.png",
        "gallery": "2/0.png",
        "distance": 0,
    }
    assert worst_pairs["genuine"][0]["probe"] == "=<b>/3.png"

    moved_source = (tmp_path / "palms").rename(tmp_path / "moved")
    assert main(["show-failures", str(workdir), f"--config.data.source={moved_source}"]) == 0
    page = (workdir / "failures.html").read_text()
    assert page.count("data:image/png") == 80 and "=&lt;b&gt;/3.png" in page
    assert stat.S_IMODE((workdir / "failures.html").stat().st_mode) == 0o600
    report = (workdir / "report.html").read_text()
    assert main(["show-failures", str(workdir), "-o", str(workdir / "report.html")]) == 2
    assert (workdir / "report.html").read_text() == report and "image/png" not in report
