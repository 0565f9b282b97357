"""The CASIA multispectral database."""

import re

from tfds_builders.database import DatabaseBuilder
from tfds_builders.records import Identity


class CasiaMs(DatabaseBuilder):
    """Both hands of 100 subjects, six images in each of six bands.

    Samples 1 to 3 are taken to be the first session, and 4 to 6 the second.
    """

    CITATION = "CASIA Multi-Spectral Palmprint Image Database V1.0 (CASIA-MS-PalmprintV1)."
    MANUAL_DOWNLOAD_INSTRUCTIONS = "Register for it at biometrics.idealtest.org."
    LAYOUT = "001..100_{l,r}_{460,630,700,850,940,WHT}_01..06.jpg"
    PATTERN = r"(\d+)_([lr])_(460|630|700|850|940|wht)_(\d+)"
    SUBSETS = ("460", "630", "700", "850", "940", "WHT")
    PALM_COUNT = 200
    IMAGE_COUNT = 1200

    @staticmethod
    def parse_identity(match: re.Match[str]) -> Identity:
        session = 1 + (int(match[4]) > 3)
        return Identity.from_subject(
            int(match[1]), is_right=match[2] == "r", session=session, subset=match[3].upper()
        )
