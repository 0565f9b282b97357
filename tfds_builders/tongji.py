"""The Tongji contactless database."""

import re

from tfds_builders.database import DatabaseBuilder
from tfds_builders.records import Identity


class Tongji(DatabaseBuilder):
    """600 palms of 300 subjects, ten images in each of two sessions."""

    CITATION = (
        "L. Zhang, L. Li, A. Yang, Y. Shen, M. Yang. Towards contactless palmprint recognition: A "
        "novel device, a new benchmark, and a collaborative representation based identification "
        "approach. Pattern Recognition 69, 2017."
    )
    MANUAL_DOWNLOAD_INSTRUCTIONS = (
        "It is an open download from the page of that paper, at Lin Zhang's Tongji University site."
    )
    LAYOUT = "session{1,2}/00001..06000.bmp or 0001..0600_0001..0020.bmp"
    PATTERN = r"session[ _]?([12])/(\d{5})|(?:session[ _]?([12])/)?(\d{4})_(\d{4})"
    PALM_COUNT = 600
    IMAGE_COUNT = 12_000

    @staticmethod
    def parse_identity(match: re.Match[str]) -> Identity:
        if match[2]:
            return Identity.from_palm((int(match[2]) - 1) // 10 + 1, session=int(match[1]))
        # A flat copy names the palm and the sample. Samples 1 to 10 are the first session.
        session = int(match[3]) if match[3] else 1 + (int(match[5]) > 10)
        return Identity.from_palm(int(match[4]), session=session)
