"""The PolyU contact database."""

import re

from tfds_builders.database import DatabaseBuilder
from tfds_builders.records import Identity


class Polyu(DatabaseBuilder):
    """386 palms, about ten scans in each of two sessions."""

    CITATION = (
        "D. Zhang, W.-K. Kong, J. You, M. Wong. Online palmprint identification. "
        "IEEE Transactions on Pattern Analysis and Machine Intelligence 25, 2003."
    )
    MANUAL_DOWNLOAD_INSTRUCTIONS = (
        "Ask the Biometrics Research Centre of the Hong Kong Polytechnic University for it."
    )
    LAYOUT = "PolyU_001..386_{F,S}_NN.bmp or P_{F,S}_1..386_N.bmp"
    PATTERN = r"polyu_(\d+)_([fs])_\d+|p_([fs])_(\d+)_\d+"
    PALM_COUNT = 386
    IMAGE_COUNT = 7752

    @staticmethod
    def parse_identity(match: re.Match[str]) -> Identity:
        palm, session = match[1] or match[4], match[2] or match[3]
        return Identity.from_palm(int(palm), session="fs".index(session) + 1)
