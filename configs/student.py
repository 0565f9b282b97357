"""The DDH student alone. Every distilled preset shares its schedule and augmentation."""

from palmjax.config import AugmentConfig, Config, LossConfig, ModelConfig, TrainConfig


def get_config() -> Config:
    return Config(
        model=ModelConfig(name="student", preprocess="contrast", smoothing=4, output_gain=3),
        loss=LossConfig(
            contrastive=1.0, margin_bits=45, quantization=0.5, teacher_distance="plain"
        ),
        augment=AugmentConfig(shift=0.03, rotation=3, zoom=0.03, light=0.3, blur=1.5),
        train=TrainConfig(epochs=12, palms_per_batch=32, images_per_palm=2, learning_rate=2e-3),
    )
