"""B-DHN as published: its network, its two losses and its trits with integer thresholds.

The paper gives no input scaling, loss weights, optimizer or schedule. docs/papers.md explains the
choices below.
"""

from palmjax.config import AugmentConfig, CodeConfig, Config, LossConfig, ModelConfig, TrainConfig


def get_config() -> Config:
    return Config(
        model=ModelConfig(
            name="table1",
            binary=True,
            float_layers=("conv1", "code"),
            preprocess="contrast",
            smoothing=8,
            output_gain=3,
        ),
        code=CodeConfig(kind="trits", balance_outputs=True, threshold_step=1),
        loss=LossConfig(contrastive=1.0, margin_bits=45, quantization_norm=0.025),
        augment=AugmentConfig(shift=0.02, rotation=2, zoom=0.02),
        train=TrainConfig(epochs=32, palms_per_batch=64, images_per_palm=4, learning_rate=3e-3),
    )
