"""Tongji University's mobile palmprint database."""

import re

from tfds_builders.database import DatabaseBuilder
from tfds_builders.records import Identity


class Mpd(DatabaseBuilder):
    """Both hands of 200 subjects, ten photos from each of two phones in each of two sessions.

    The phones are the subsets `h` and `m`. Without a subset, both are used together.
    """

    CITATION = "Y. Zhang, L. Zhang et al. Towards palmprint verification on smartphones. 2020."
    MANUAL_DOWNLOAD_INSTRUCTIONS = "Get it from that paper's page at Tongji University."
    LAYOUT = "001..200_{1,2}_{h,m}_{l,r}_01..10.jpg"
    PATTERN = r"(\d+)_([12])_([hm])_([lr])_\d+(?:_roi)?"
    SUBSETS = ("h", "m")
    MIXES_SUBSETS = True
    PALM_COUNT = 400
    IMAGE_COUNT = 8000

    @staticmethod
    def parse_identity(match: re.Match[str]) -> Identity:
        return Identity.from_subject(
            int(match[1]), is_right=match[4] == "r", session=int(match[2]), subset=match[3]
        )
