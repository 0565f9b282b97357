import numpy as np

from palmjax.data.synthetic import draw_palm


def test_pixels_are_those_of_version_1():
    sessions, images = zip(*draw_palm(0, 3, 2), strict=True)
    assert sessions == (1, 1, 2, 2)
    expected = [[131, 162, 135], [127, 138, 121], [102, 104, 106], [138, 113, 118]]
    # Another processor may round a few pixels differently.
    np.testing.assert_allclose(np.array(images)[:, 40, 50::30], expected, atol=1)
