"""A fitter for each model family."""

from palmjax.config import ModelConfig
from palmjax.encoders import families
from palmjax.experiments.fitters.aligned import AlignedFitter
from palmjax.experiments.fitters.base import Fitter
from palmjax.experiments.fitters.closed_form import DhpnFitter, HandcraftedFitter, PalmNetFitter
from palmjax.experiments.fitters.network import NetworkFitter

_FITTERS: dict[type[families.ModelFamily], Fitter] = {
    families.HandcraftedFamily: HandcraftedFitter(),
    families.PalmNetFamily: PalmNetFitter(),
    families.DhpnFamily: DhpnFitter(),
    families.HashingFamily: NetworkFitter(),
    families.AlignedFamily: AlignedFitter(),
}


def get_fitter(model: ModelConfig) -> Fitter:
    """Returns the fitter of the family of `model`."""
    return _FITTERS[type(families.get_family(model))]
