import typing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from palmjax.config import SourceConfig
from palmjax.config.data import ProtocolName
from palmjax.data.dataset import PalmDataset
from palmjax.data.protocols import PROTOCOLS, count_leaked_images, make_split, split_domains
from palmjax.data.selection import filter_dataset
from palmjax.errors import PalmjaxError


def make_dataset(counts, first_palm=0):
    """Returns a dataset with `counts[palm][session]` images."""
    rows = [
        (palm, session)
        for palm, session_counts in enumerate(counts, first_palm)
        for session, count in enumerate(session_counts, 1)
        for _ in range(count)
    ]
    palm_ids, sessions = np.array(rows).T
    indices = np.arange(len(rows))
    return PalmDataset.from_arrays(
        palm_ids,
        subject_ids=palm_ids // 2,
        sessions=sessions,
        digests=indices,
        roi_digests=-indices,
    )


def test_config_offers_every_protocol():
    assert set(typing.get_args(ProtocolName)) == set(PROTOCOLS)


@pytest.mark.parametrize(
    ("protocol", "train_count", "genuine_count", "impostor_count"),
    [
        ("half", 6000, 60_000, 35_940_000),
        ("cross_session", 6000, 60_000, 35_940_000),
        ("open_set", 6000, 30_000, 8_970_000),
        ("open_set_all_pairs", 6000, 57_000, 17_940_000),
        ("validation", 4800, 6000, 354_000),
    ],
)
def test_pair_counts_on_tongji(protocol, train_count, genuine_count, impostor_count):
    dataset = make_dataset([[10, 10]] * 600)
    split = make_split(dataset, protocol)
    is_genuine = dataset.palm_ids[split.probes, None] == dataset.palm_ids[split.gallery]
    counts = np.array([is_genuine.sum(), (~is_genuine).sum()])
    if split.all_pairs:
        counts = (counts - [len(split.probes), 0]) // 2
    assert (len(split.train), *counts) == (train_count, genuine_count, impostor_count)


def test_half_takes_the_first_images_of_each_session_rounding_up():
    split = make_split(make_dataset([[4, 4], [3, 3], [5, 0]]), "half")
    assert split.train.tolist() == [0, 1, 4, 5, 8, 9, 11, 14, 15, 16]


@given(
    st.lists(st.lists(st.integers(1, 4), min_size=2, max_size=2), min_size=30, max_size=50),
    st.none() | st.integers(0, 100),
)
def test_probes_are_never_on_the_training_side(counts, seed):
    dataset = make_dataset(counts)
    splits = {
        name: make_split(dataset, name, seed=seed)
        for name, protocol in PROTOCOLS.items()
        if protocol.assign_rows
    }
    for split in splits.values():
        assert split.all_pairs or not set(split.probes) & {*split.train, *split.gallery}
    for name in ("open_set", "open_set_all_pairs", "validation"):
        split = splits[name]
        assert not set(dataset.subject_ids[split.train]) & set(dataset.subject_ids[split.scored])
    assert set(splits["validation"].scored) <= set(splits["open_set"].train)


def test_split_seed_gives_a_fixed_random_split():
    dataset = make_dataset([[1, 1]] * 20)
    subjects = [
        np.unique(dataset.subject_ids[make_split(dataset, "open_set", seed=seed).train]).tolist()
        for seed in (None, 0, 1)
    ]
    assert subjects == [[0, 1, 2, 3, 4], [1, 2, 4, 8, 9], [0, 2, 4, 6, 9]]


def test_cross_domain_divides_shared_subjects():
    domain = make_dataset([[2, 2]] * 8)
    dataset, split = split_domains(domain, domain, domain)
    assert set(dataset.subject_ids[split.train]) == {0, 1}
    assert (
        set(dataset.subject_ids[split.gallery]) == set(dataset.subject_ids[split.probes]) == {2, 3}
    )
    _, split = split_domains(make_dataset([[2, 2]] * 8, first_palm=-8), domain, domain)
    assert (len(split.train), len(split.gallery), len(split.probes)) == (32, 16, 16)


def test_one_image_per_palm_is_refused():
    with pytest.raises(PalmjaxError, match="at least two"):
        make_split(make_dataset([[1]] * 4), "half")


def test_leaks_are_counted_by_either_digest():
    dataset = make_dataset([[1, 1]] * 4)
    split = make_split(dataset, "cross_session")
    assert count_leaked_images(np.array([2, 4]), dataset, split) == 0
    assert count_leaked_images(np.array([1, 2, -3]), dataset, split) == 2


def test_image_limits_drop_small_palms_and_trim_large_ones():
    dataset = make_dataset([[3, 3], [2, 1], [5, 1], [4, 0]])
    filtered = filter_dataset(dataset, SourceConfig(min_images_per_palm=4, max_images_per_palm=4))
    assert filtered.digests.tolist() == [0, 1, 3, 4, 9, 10, 11, 14, 15, 16, 17, 18]
    assert filtered.notes == ("1 of 4 palms were dropped for having fewer than 4 images: 1.",)
    with pytest.raises(PalmjaxError, match="drops every palm; the largest has 5"):
        filter_dataset(dataset, SourceConfig(sessions=(1,), min_images_per_palm=6))
    with pytest.raises(PalmjaxError, match="no session 3"):
        filter_dataset(dataset, SourceConfig(sessions=(3,)))
