"""Deep tri-valued codes: the float network's trits."""

from palmjax.config import Config, load_config


def get_config() -> Config:
    return load_config("dhn", {"code.kind": "trits", "code.balance_outputs": True})
