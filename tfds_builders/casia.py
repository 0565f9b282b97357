"""The CASIA palmprint database."""

import re

from tfds_builders.database import DatabaseBuilder
from tfds_builders.records import Identity


class Casia(DatabaseBuilder):
    """Both hands of 312 subjects, about eight uncropped images each."""

    CITATION = (
        "Z. Sun, T. Tan, Y. Wang, S. Z. Li. Ordinal palmprint representation for personal "
        "identification. CVPR, 2005. CASIA Palmprint Image Database."
    )
    MANUAL_DOWNLOAD_INSTRUCTIONS = "Register for it at biometrics.idealtest.org."
    LAYOUT = "0001/0001_{m,f}_{l,r}_NN.jpg"
    PATTERN = r"(\d{4})_[mf]_([lr])_\d+"
    PALM_COUNT = 624
    IMAGE_COUNT = 5502

    @staticmethod
    def parse_identity(match: re.Match[str]) -> Identity:
        return Identity.from_subject(int(match[1]), is_right=match[2] == "r")
