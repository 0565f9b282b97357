import csv
import json
import stat

import numpy as np
import pytest
from PIL import Image

import palmjax
from palmjax.cli import main
from palmjax.data.synthetic import draw_palm
from palmjax.roi.synthetic import draw_hand
from palmjax.utils.images import read_image, write_image


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments):
        return main([str(argument) for argument in arguments]), *capsys.readouterr()

    return run_command


@pytest.fixture(scope="module")
def palm_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("palms")
    for palm in range(40):
        for index, (_, image) in enumerate(draw_palm(3, palm, 3)):
            write_image(directory / f"{palm}/{index}.png", image)
    return directory


@pytest.fixture(scope="module")
def hand_images(rois):
    """Two hands of one palm, a hand of another, and a blank image."""
    hands = {"a1": (0, 0), "a2": (0, 2), "b": (2, 0)}
    images = {name: draw_hand(rois[at], angle=40 * at[1])[0] for name, at in hands.items()}
    return images | {"blank": np.full((300, 400), 90, np.uint8)}


@pytest.fixture
def hands(tmp_path, hand_images):
    (tmp_path / "hands").mkdir()
    for name, pixels in hand_images.items():
        Image.fromarray(pixels).save(tmp_path / f"hands/{name}.png", compress_level=0)
    return tmp_path / "hands"


def read_tree(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_help_and_recognition_load_no_jax(python):
    script = (
        "import sys, palmjax, palmjax.cli; palmjax.cli.build_parser();"
        "assert 'numpy' not in sys.modules;"
        "palmjax.Gallery, palmjax.load_model(); print('jax' in sys.modules)"
    )
    assert python("-c", script).strip() == "False"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train --config=bdhn --config.train.step=1", "Did you mean 'train.steps'"),
        ("train --config=bdhm", "Did you mean 'bdhn'"),
        ("train --config=bdhn --config.data.name=tongji --config.data.source=x", "does not exist"),
        ("train --config=bdhn --config.data.source=.", "palms are generated"),
        ("train --config=bdhn --config.loss.hard=1", "needs config.teacher.model"),
        ("evaluate --model=bocv --config.model.shifts=1", "has no effect"),
        ("score . . -o out.npz", "holds no images"),
        ("verify people.db ada a.png", "no gallery"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(run, tmp_path, arguments, message):
    status, out, err = run(*arguments.split())
    assert (status, out, err.count("\n")) == (2, "", 1) and message in err
    assert not list(tmp_path.iterdir())


def test_score_writes_npz_and_csv(run, tmp_path, rois):
    for name, image in (("g/a/1.png", 0), ("g/2.bmp", 1), ("=p/1.png", 2)):
        write_image(tmp_path / name, rois[0, image])
    (tmp_path / "g/broken.png").write_text("not an image")
    for output in ("s.npz", "s.csv") * 2:
        assert run("score", "g", "=p", "-o", output, "--model=bocv", "--cropped")[0] == 0
    model, scores = palmjax.load_model("bocv"), np.load("s.npz")
    expected = model.distance(model.encode(rois[0, 2:3]), model.encode(rois[0, [1, 0]]))
    np.testing.assert_array_equal(scores["distance"], expected)
    paths = [scores[name].tolist() for name in ("probe", "gallery", "failed")]
    assert paths == [["=p/1.png"], ["g/2.bmp", "g/a/1.png"], ["g/broken.png"]]
    rows = list(csv.reader((tmp_path / "s.csv").read_text().splitlines()))
    assert rows[1][:2] == ["'=p/1.png", "g/2.bmp"] and np.float32(rows[1][2]) == expected[0, 0]


def test_roi_can_be_rerun_inside_its_input(run, hands):
    for _ in range(2):
        result = json.loads(run("roi", "hands", "-o", "hands/rois", "--draw=boxes", "--json")[1])
        assert (result["written"], len(result["failed"])) == (3, 1)
    assert read_image("hands/rois/b.png").shape[:2] == (128, 128)
    outputs = [*hands.glob("rois/*"), *hands.parent.glob("boxes/*")]
    assert [stat.S_IMODE(path.stat().st_mode) for path in outputs] == [0o600] * 6


def test_roi_writes_only_inside_its_output_directory(run, hands, tmp_path, monkeypatch):
    (hands / "b.png").rename(tmp_path / "b.png")
    (hands / "a2.png").rename(hands / "b.png")
    before = read_tree(tmp_path)
    monkeypatch.chdir(hands)
    assert run("roi", "a1.png", "../b.png", "-o", "rois")[0] == 0
    after = read_tree(tmp_path)
    assert after.keys() - before.keys() == {hands / "rois/b.png", hands / "rois/hands/a1.png"}
    assert before.items() <= after.items()


def test_commands_never_replace_an_input_or_another_kind_of_file(run, hands, tmp_path):
    assert run("enroll", "people.db", "ada", "hands/a1.png")[0] == 0
    assert run("roi", "hands/b.png", "-o", "rois")[0] == 0
    assert run("identify", "people.db", "hands/b.png", "--explain=why.png")[0] == 1
    (tmp_path / "link.png").symlink_to("people.db")
    (tmp_path / "link.npz").hardlink_to("people.db")
    (tmp_path / "labels.csv").write_text("path,palm\n")
    np.savez("embeddings.npz", embedding=[1.0])
    (tmp_path / "escape").mkdir()
    (tmp_path / "escape/hands").symlink_to(tmp_path / "elsewhere")
    before = read_tree(tmp_path)
    for arguments in (
        "verify people.db ada hands/a2.png --explain hands/a2.png",
        "verify people.db ada hands/a2.png --explain hands/b.png",
        "verify people.db ada why.png --explain why.png",
        "identify people.db hands/a2.png --explain link.png",
        "identify people.db hands/a2.png --explain rois/b.png",
        "compare hands/a1.png hands/a2.png --explain hands/a1.png",
        "score hands hands -o link.npz",
        "score hands hands -o embeddings.npz",
        "score hands hands -o labels.csv",
        "export -o people.db",
        "export -o labels.csv",
        "roi hands -o hands",
        "roi rois -o rois",
        "roi rois -o hands",
        "roi hands -o new --draw new",
        "roi hands -o new --draw rois",
        "roi hands why.png -o escape",
    ):
        status, _, err = run(*arguments.split())
        assert status == 2 and "error: The output" in err, arguments
    assert read_tree(tmp_path) == before


def test_compare_draws_both_palms(run, hands):
    result = json.loads(
        run("compare", "hands/a1.png", "hands/a2.png", "--explain=x.png", "--json")[1]
    )
    assert result["far"] < 1e-4 and read_image("x.png").shape[1] > 5 * 384


def test_exit_status_is_1_only_for_a_usable_palm_that_does_not_match(run, hands):
    (hands / "damaged.png").write_bytes((hands / "a2.png").read_bytes()[:1000])
    assert run("enroll", "people.db", "ada", "hands/a1.png")[0] == 0
    expected = {"a2": 0, "b": 1, "blank": 2, "damaged": 2, "absent": 2}
    for command in (["verify", "people.db", "ada"], ["identify", "people.db"]):
        assert {name: run(*command, f"hands/{name}.png")[0] for name in expected} == expected
    assert run("verify", "people.db", "bob", "hands/b.png")[0] == 2
    assert json.loads(run("identify", "people.db", "hands/a2.png", "--json")[1])["name"] == "ada"
    failure = json.loads(run("identify", "people.db", "hands/damaged.png", "--json")[1])
    assert (failure["match"], failure["reason"]) == (False, "unreadable")


def test_list_recalibrate_and_remove(run, hands):
    assert run("enroll", "people.db", "ada", "hands/a1.png")[0] == 0
    assert [run("recalibrate", "people.db", "--model", m)[0] for m in ("default", "bocv")] == [0, 2]
    assert run("list", "people.db")[1] == "1\tada\n"
    assert run("remove", "people.db", "ada")[0] == 0
    assert run("identify", "people.db", "hands/a2.png")[:2] == (1, "nobody\n")


def test_any_model_can_be_calibrated(run, palm_directory):
    assert run("calibrate", palm_directory, "--model=bocv", "-o", "bocv.safetensors")[0] == 0
    with palmjax.Gallery("people.db", "bocv.safetensors", far=1e-2) as gallery:
        gallery.enroll("ada", palm_directory / "0/0.png", cropped=True)
        assert gallery.verify("ada", palm_directory / "0/1.png", cropped=True)
        assert not gallery.verify("ada", palm_directory / "2/1.png", cropped=True)


def test_a_gallerys_own_model_can_be_calibrated(run, palm_directory):
    assert run("calibrate", palm_directory, "--model=bocv", "-o", "bocv.safetensors")[0] == 0
    palmjax.Gallery("people.db", "bocv.safetensors").close()
    assert run("calibrate", palm_directory, "--model=people.db", "-o", "people.db")[0] == 2
    assert run("calibrate", palm_directory, "--model=people.db", "-o", "new.safetensors")[0] == 0
    assert run("recalibrate", "people.db", "--model=new.safetensors")[0] == 0


def test_finetune(run, palm_directory):
    options = ["--config.train.steps=2", "--config.augment.views=1"]
    status, out, _ = run("finetune", palm_directory, "--workdir=tuned", "--json", *options)
    assert status == 0 and json.loads(out)["eer"] < 0.05
    tuned, shipped = palmjax.load_model("tuned").tensors, palmjax.load_model().tensors
    for name in ("lines/kernel", "calibration/log_far"):
        assert not np.array_equal(tuned[name], shipped[name])
