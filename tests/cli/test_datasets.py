import csv
import json
import shutil
import stat

import numpy as np
import pytest

from palmjax.cli import main
from palmjax.config import DataConfig, ModelConfig
from palmjax.experiments.loading import load_split
from palmjax.utils.images import write_image


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def palms(tmp_path, rois):
    for palm, index in np.ndindex(8, 4):
        write_image(tmp_path / f"palms/{palm}/{index}.png", rois[palm, index])
    return tmp_path / "palms"


def run_command(command, source, *flags, **settings):
    settings = {"name": "folder", "source": source} | settings
    return main([command, *flags, *(f"--config.data.{k}={v}" for k, v in settings.items())])


def read_table(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("is_archive", [False, True])
def test_export_split_lists_the_rows_of_load_split(tmp_path, palms, is_archive):
    source = shutil.make_archive("palms", "zip", palms) if is_archive else str(palms)
    assert (
        run_command("export-split", source, "-o", "split.csv", protocol="open_set", split_seed=1)
        == 0
    )
    table = read_table(tmp_path / "split.csv")
    assert list(table[0]) == ["path", "palm", "person", "session", "split"]
    config = DataConfig("folder", source, protocol="open_set", split_seed=1)
    dataset, split = load_split(config, ModelConfig())
    for name, rows in {
        "train": split.train,
        "gallery": split.gallery,
        "probe": split.probes,
    }.items():
        actual = [(row["path"], int(row["palm"])) for row in table if row["split"] == name]
        assert actual == list(
            zip(dataset.relative_paths[rows], dataset.palm_ids[rows], strict=True)
        )
    assert all((palms / row["path"]).is_file() for row in table)


def test_exported_split_is_a_list_and_has_no_formulas(tmp_path, palms):
    (palms / "0").rename(palms / "=0")
    assert run_command("export-split", palms, "-o", "palms/split.csv") == 0
    table = read_table(palms / "split.csv")
    assert len(table) == 48 and "./=0/0.png" in [row["path"] for row in table]
    assert run_command("export-split", palms / "split.csv", "-o", "again.csv") == 0
    assert read_table(tmp_path / "again.csv") == table


def test_export_split_names_each_of_several_sources(tmp_path, palms):
    settings = {"protocol": "cross_domain", "test_name": "synthetic", "palms": 4}
    assert run_command("export-split", palms, images_per_session=1, **settings) == 0
    table = read_table(tmp_path / "split.csv")
    expected = {("train", str(palms)), ("gallery", "synthetic"), ("probe", "synthetic")}
    assert {(row["split"], row["source"]) for row in table} == expected
    assert {int(row["palm"]) for row in table} == set(range(12))


def test_outputs_and_settings_are_checked(tmp_path, palms, capsys):
    (tmp_path / "audit.json").write_text("{}")
    assert run_command("export-split", palms, "-o", "audit.json") == 2
    assert run_command("audit", palms, "--workdir=.") == 2
    assert (tmp_path / "audit.json").read_text() == "{}"
    assert run_command("audit", palms, protocol="open_set") == 2
    assert "config.data.protocol has no effect on audit" in capsys.readouterr().err


def test_audit_finds_each_kind_of_error(tmp_path, palms, rois, capsys):
    assert run_command("audit", palms, "--json") == 0
    assert json.loads(capsys.readouterr().out)["findings"] == []
    (palms / "<b>").mkdir()
    for name in ("2.png", "3.png"):
        (palms / "0" / name).rename(palms / "<b>" / name)
        write_image(palms / "1" / f"other-{name}", rois[8, int(name[0])])
    (palms / "2/3.png").rename(palms / "3/4.png")
    write_image(palms / "4/4.png", rois[9, 0])
    shutil.copy(palms / "5/0.png", palms / "5/4.png")
    write_image(palms / "6/4.png", np.zeros((96, 128), np.uint8))
    assert run_command("audit", palms, "--workdir=audit") == 0
    audit = json.loads((tmp_path / "audit/audit.json").read_text())
    assert [(f["kind"], f["paths"], f["reference_label"]) for f in audit["findings"]] == [
        ("duplicate_palm", ["0/0.png", "0/1.png"], "<b>"),
        ("mixed_label", ["1/other-2.png", "1/other-3.png"], "1"),
        ("mislabeled_images", ["3/4.png"], "2"),
        ("unmatched_image", ["4/4.png"], "4"),
        ("identical_images", ["5/4.png"], "5"),
    ]
    assert audit["unusable"] == ["6/4.png"]
    page = tmp_path / "audit/audit.html"
    assert "&lt;b&gt;" in page.read_text() and "Model-suspected" in page.read_text()
    assert stat.S_IMODE(page.stat().st_mode) == 0o600
