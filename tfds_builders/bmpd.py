"""The Birjand University mobile palmprint database."""

import re

from tfds_builders.database import DatabaseBuilder
from tfds_builders.records import Identity


class Bmpd(DatabaseBuilder):
    """Phone photos of both hands in two sessions, with a directory for each subject."""

    CITATION = (
        "M. Izadpanahkakhk, S. M. Razavi, M. Taghipour-Gorjikolaie, S. H. Zahiri, A. Uncini. Novel "
        "mobile palmprint databases for biometric authentication. International Journal of Grid "
        "and Utility Computing 10, 2019."
    )
    MANUAL_DOWNLOAD_INSTRUCTIONS = "Get it from that paper's authors."
    LAYOUT = "001/001_{F,S}_{L,R}_NN.JPG"
    PATTERN = r"(\d{3})_([fs])_([lr])_\d+"

    @staticmethod
    def parse_identity(match: re.Match[str]) -> Identity:
        session = "fs".index(match[2]) + 1
        return Identity.from_subject(int(match[1]), is_right=match[3] == "r", session=session)
