"""The DDH student as published: 224x224 RGB, Eq. 1-3, and Adam at 1e-3 for 10,000 steps."""

from palmjax.config import Config, LossConfig, ModelConfig, TrainConfig


def get_config() -> Config:
    return Config(
        model=ModelConfig(name="student", size=224, channels=3, output_gain=3),
        # Eq. 3 sums over 1,225 pairs and 50 images with w = 0.5. The losses here are means, and
        # `quantization_norm` is half of Eq. 2, so its weight is 2 * 0.5 * 50 / 1,225.
        loss=LossConfig(contrastive=1.0, margin_bits=45, quantization_norm=2 / 49),
        train=TrainConfig(
            steps=10_000,
            palms_per_batch=10,
            images_per_palm=5,
            learning_rate=1e-3,
            schedule="constant",
        ),
    )
