"""TFDS builders for palmprint databases. Importing this package registers them."""

from tfds_builders.base import PalmBuilder
from tfds_builders.bmpd import Bmpd
from tfds_builders.casia import Casia
from tfds_builders.casia_ms import CasiaMs
from tfds_builders.database import DatabaseBuilder
from tfds_builders.folder import Folder
from tfds_builders.iitd import Iitd
from tfds_builders.mpd import Mpd
from tfds_builders.polyu import Polyu
from tfds_builders.polyu_ms import PolyuMs
from tfds_builders.records import Identity
from tfds_builders.synthetic import Synthetic
from tfds_builders.tongji import Tongji
from tfds_builders.xjtu_up import XjtuUp

__all__ = ["NAMES", "DatabaseBuilder", "Identity", "PalmBuilder"]

NAMES = tuple(
    builder.name
    for builder in (
        Bmpd,
        Casia,
        CasiaMs,
        Folder,
        Iitd,
        Mpd,
        Polyu,
        PolyuMs,
        Synthetic,
        Tongji,
        XjtuUp,
    )
)
