"""The PolyU multispectral database."""

import re

from tfds_builders.database import DatabaseBuilder
from tfds_builders.records import Identity

_BANDS = {"b": "Blue", "g": "Green", "r": "Red", "i": "NIR", "n": "NIR"}


class PolyuMs(DatabaseBuilder):
    """500 palms in four bands, six scans in each of two sessions."""

    CITATION = (
        "D. Zhang, Z. Guo, G. Lu, L. Zhang, W. Zuo. An online system of multispectral palmprint "
        "verification. IEEE Transactions on Instrumentation and Measurement 59, 2010."
    )
    MANUAL_DOWNLOAD_INSTRUCTIONS = (
        "Ask the Biometrics Research Centre of the Hong Kong Polytechnic University for it."
    )
    LAYOUT = (
        "{Blue,Green,Red,NIR}/0001..0500/{1,2}_01..06.jpg "
        "or Multispectral_{B,G,R,I}/001..500/{1,2}_01..06_s.bmp"
    )
    PATTERN = r"(?:multispectral_)?(blue|green|red|nir|[bgri])/(\d+)/([12])_\d+(?:_s)?"
    SUBSETS = ("Blue", "Green", "Red", "NIR")
    PALM_COUNT = 500
    IMAGE_COUNT = 6000

    @staticmethod
    def parse_identity(match: re.Match[str]) -> Identity:
        return Identity.from_palm(int(match[2]), session=int(match[3]), subset=_BANDS[match[1][0]])
