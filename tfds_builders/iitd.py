"""The IIT Delhi touchless database."""

import re

from tfds_builders.database import DatabaseBuilder
from tfds_builders.records import Identity


class Iitd(DatabaseBuilder):
    """Both hands of 230 subjects, five to seven images each."""

    CITATION = (
        "A. Kumar. Incorporating cohort information for reliable palmprint authentication. "
        "ICVGIP, 2008. IIT Delhi Touchless Palmprint Database, version 1.0."
    )
    MANUAL_DOWNLOAD_INSTRUCTIONS = (
        "Request it from Ajay Kumar's database page at the Hong Kong Polytechnic University."
    )
    LAYOUT = "Segmented/{Left,Right}/001_1.bmp or {Left,Right} Hand/001_1.jpg"
    PATTERN = r"(left|right)(?:[ _]*hand)?/(\d+)_\d+"
    PALM_COUNT = 460
    IMAGE_COUNT = 2601

    @staticmethod
    def parse_identity(match: re.Match[str]) -> Identity:
        return Identity.from_subject(int(match[2]), is_right=match[1] == "right")
