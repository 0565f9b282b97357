"""The Xi'an Jiaotong University unconstrained palmprint database."""

import re

from tfds_builders.database import DatabaseBuilder
from tfds_builders.records import Identity


class XjtuUp(DatabaseBuilder):
    """Both hands of 100 subjects, about ten photos from each of five phones in two lights.

    A subset is named by its phone's and its light's initials: IF, IN, HF, HN, ..., MF, MN.
    """

    CITATION = (
        "H. Shao, D. Zhong, X. Du. Towards efficient unconstrained palmprint recognition via "
        "deep distillation hashing. 2020."
    )
    MANUAL_DOWNLOAD_INSTRUCTIONS = "Ask its authors at Xi'an Jiaotong University for it."
    LAYOUT = "{iPhone,HUAWEI,LG,Samsung,MI8}/{Flash,Nature}/{L,R}_001..100/<any name>.jpg"
    PATTERN = r"(iphone|huawei|lg|samsung|mi8)[^/]*/(flash|natur)[^/]*/([lr])_(\d+)/[^/]+"
    SUBSETS = ("IF", "IN", "HF", "HN", "LF", "LN", "SF", "SN", "MF", "MN")
    PALM_COUNT = 200
    IMAGE_COUNT = 2000

    @staticmethod
    def parse_identity(match: re.Match[str]) -> Identity:
        subset = (match[1][0] + match[2][0]).upper()
        return Identity.from_subject(int(match[4]), is_right=match[3] == "r", subset=subset)
