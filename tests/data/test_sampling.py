import numpy as np

from palmjax.data.sampling import PKSampler


def test_batches_are_balanced_and_an_epoch_covers_every_palm():
    palm_ids = np.repeat([5, 9, 2, 7, 4, 8], [1, 3, 4, 2, 5, 3])
    sampler = PKSampler(palm_ids, transform_count=2, palms_per_batch=3, images_per_palm=2, seed=0)
    batches = [sampler(step) for step in (0, 1)]
    sampled_palms = np.concatenate([palm_ids[batch.rows] for batch in batches])
    assert sorted(sampled_palms) == sorted([*set(palm_ids)] * 2)
    for rows, labels in batches:
        np.testing.assert_array_equal(np.unique(palm_ids)[labels % 6], palm_ids[rows])
        assert len(set(labels // 6)) == 1
    np.testing.assert_array_equal(sampler(1).rows, batches[1].rows)
