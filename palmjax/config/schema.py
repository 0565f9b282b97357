"""Every setting of an experiment, with its default, its description and its limits."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any, Literal

from palmjax.config.data import DataConfig
from palmjax.config.fields import Options, make_field

_MAX_SEED = 2**31 - 1


@dataclass(frozen=True)
class ModelConfig:
    """The model and its input. A model file stores this section."""

    name: str = make_field("table1", "A registered network, a coding method, `palmnet` or `dhpn`.")
    size: int = make_field(128, "The side of the input, in pixels.", 32, 512)
    channels: Literal[1, 3] = make_field(1, "Gray or RGB input.")
    bits: int = make_field(128, "The network's output dimension; a multiple of 8.", 8, 4096)
    preprocess: Literal["plain", "contrast", "standardize", "imagenet"] = make_field(
        "plain",
        "Input scaling: fixed, local contrast normalization, zero mean and unit variance for "
        "each image, or ImageNet's statistics.",
    )
    smoothing: Literal[1, 2, 4, 8] = make_field(4, "The smoothing radius of `contrast`, in pixels.")
    binary: bool = make_field(False, "Whether weights and activations take one bit.")
    balance_weights: bool = make_field(True, "Whether binary kernels are standardized (B-DHN).")
    estimator: Literal["annealed", "clipped"] = make_field(
        "annealed", "The gradient of the sign: B-DHN's, or the straight-through estimator."
    )
    output_gain: float = make_field(1.0, "The initial scale of the last batch norm.", 0.01, 100)
    freeze_trunk: bool = make_field(True, "Whether an ImageNet backbone is frozen.")
    shifts: int = make_field(3, "A coding method's maximum shift, in steps of 4 pixels.", 0, 8)
    gabor_sigma: float = make_field(
        5.6179, "The width of the Gabor filters of `palmcode` and `fusioncode`, in pixels.", 1, 10
    )
    float_layers: tuple[str, ...] = make_field((), "Layers of a binary network that stay float.")
    pool_before_norm: bool = make_field(False, "Whether max pooling precedes batch norm.")
    options: Options = make_field(Options(), "Attributes of a registered network.")


@dataclass(frozen=True)
class CodeConfig:
    """How a hashing network's outputs become templates."""

    kind: Literal["bits", "trits", "float"] = make_field(
        "bits", "Templates under the Hamming, the Kleene or the cosine distance."
    )
    balance_outputs: bool = make_field(False, "Whether outputs are standardized first.")
    threshold_step: float = make_field(
        0.1, "The grid spacing of the trit thresholds. The paper's is 1.", 0.05, 3
    )


@dataclass(frozen=True, init=False)
class LossConfig:
    """The objective. `loss.NAME` is the weight of the registered loss `NAME`, 0 by default."""

    weights: Options = make_field(Options(), "The weight of each loss.", 0, 1e6)
    options: Options = make_field(Options(), "Parameters of a loss, as `LOSS.PARAMETER`.")
    margin_bits: float = make_field(45.0, "The impostor margin of `contrastive`.", 0, 4096)
    mean_over: Literal["pairs", "violations"] = make_field(
        "pairs", "Whether `contrastive` averages over all pairs or those that have a cost."
    )
    cosine_scale: float = make_field(24.0, "The logit scale of `cosine` and `aligned`.", 0.1, 1000)
    cosine_margin: float = make_field(0.25, "The margin of `cosine` and `aligned`.", 0, 2)
    teacher_distance: Literal["squared", "plain"] = make_field(
        "squared", "The Euclidean distance that `relative` and `hard` compare."
    )
    hard_form: Literal["printed", "hinged"] = make_field(
        "hinged", "Whether each part of `hard` is hinged at 0."
    )
    temperature: float = make_field(4.0, "The softmax temperature of `hinton`.", 0.01, 1000)

    def __init__(self, **settings: Any) -> None:
        """Takes the fields above, and the weight of any loss under its name."""
        values = {
            each.name: settings.pop(each.name, each.default) for each in dataclasses.fields(self)
        }
        vars(self).update(values, weights=Options({**values["weights"], **settings}))  # type: ignore[dict-item]


@dataclass(frozen=True)
class AugmentConfig:
    """Random changes of each training image. Each value is the maximum magnitude."""

    shift: float = make_field(0.0, "Translation, as a fraction of the side.", 0, 0.5)
    rotation: float = make_field(0.0, "Rotation, in degrees.", 0, 180)
    zoom: float = make_field(0.0, "Relative change of scale.", 0, 0.5)
    bend: float = make_field(
        0.0, "The deviation of an elastic deformation, as a fraction of the side.", 0, 0.2
    )
    light: float = make_field(0.0, "Gamma, gain and shading jitter, in log units.", 0, 2)
    blur: float = make_field(0.0, "The sigma of a Gaussian blur, in pixels.", 0, 16)
    noise: float = make_field(0.0, "The deviation of pixel noise, in gray levels.", 0, 64)
    views: Literal[1, 2, 4, 8] = make_field(
        1, "The number of dihedral transforms of a palm that count as distinct palms."
    )
    perspective: float = make_field(
        0.0, "Tilt: the relative change of scale between the center and an edge.", 0, 0.3
    )


@dataclass(frozen=True)
class TrainConfig:
    """The optimizer, the schedule and the batches."""

    epochs: float | None = make_field(
        30.0, "Passes over the training images. None derives them from `epochs_per_palm`.", 0, 1e6
    )
    steps: int | None = make_field(None, "The number of steps, in place of `epochs`.", 0, 10**9)
    palms_per_batch: int = make_field(32, "Distinct palms in a batch.", 2, 4096)
    images_per_palm: int = make_field(2, "Images of each palm in a batch.", 1, 256)
    optimizer: str = make_field("adam", "The name of an optax optimizer, such as `adamw` or `sgd`.")
    learning_rate: float = make_field(1e-3, "The peak learning rate.", 0, 1e38)
    schedule: str = make_field(
        "cosine", "`constant`, `cosine`, `linear`, or the name of an optax schedule."
    )
    dtype: Literal["float32", "bfloat16"] = make_field(
        "float32", "The dtype of matrix products. Weights stay float32."
    )
    seed: int = make_field(0, "Seeds the weights, batches, augmentation and dropout.", 0, _MAX_SEED)
    calibration_share: float = make_field(
        0.0, "The fraction of the training subjects that is held out for calibration.", 0, 0.9
    )
    init_from: str = make_field("", "A workdir, checkpoint or model file to start from.")
    checkpoint_seconds: float = make_field(180.0, "The interval between checkpoints.", 0, 1e9)
    epochs_per_palm: float = make_field(
        0.0, "With `epochs=None`, the epochs are this times the number of training palms.", 0, 1e3
    )
    weight_decay: float = make_field(
        0.0, "The optimizer's own weight decay if it has one, otherwise an L2 penalty.", 0, 100
    )
    warmup_steps: int | None = make_field(
        None, "Steps of linear warm-up. None is 5 % of a `cosine` schedule, otherwise 0.", 0, 10**9
    )
    grad_clip_norm: float | None = make_field(
        None, "The maximum global norm of the gradient. None or 0 does not clip.", 0, 1e38
    )
    optimizer_options: Options = make_field(Options(), "Further arguments of the optimizer.")
    schedule_options: Options = make_field(Options(), "Further arguments of an optax schedule.")
    eval_every_steps: int | None = make_field(
        None, "The interval of the validation EER. None or 0 holds out no data.", 0, 10**9
    )
    validation_fraction: float = make_field(
        0.2, "The fraction of the training side that is held out for validation.", 0.01, 0.9
    )
    keep_best: bool = make_field(False, "Whether the model is the step of lowest validation EER.")


@dataclass(frozen=True)
class TeacherConfig:
    """The teacher of a distilled model."""

    model: str = make_field("", "A model, a checkpoint, or a preset or config file to train.")
    steps: int | None = make_field(None, "Replaces the schedule of that preset.", 0, 10**9)


@dataclass(frozen=True)
class Config:
    """An experiment.

    Attributes:
        history: The configs that `override` derived this one from, oldest first. It is not a
            setting; validation uses it to tell a key that was set from one that was inherited.
    """

    data: DataConfig = DataConfig()
    model: ModelConfig = ModelConfig()
    code: CodeConfig = CodeConfig()
    loss: LossConfig = LossConfig()
    augment: AugmentConfig = AugmentConfig()
    train: TrainConfig = TrainConfig()
    teacher: TeacherConfig = TeacherConfig()
    imagenet_weights: str = make_field(
        "timm/vgg16.tv_in1k", "VGG-16's weights: a Hugging Face name, a directory or a file."
    )
    history: tuple["Config", ...] = field(default=(), compare=False, repr=False)
