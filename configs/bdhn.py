"""B-DHN's network, gradient and trits, with the loss and inputs that validate best."""

from palmjax.config import AugmentConfig, CodeConfig, Config, LossConfig, ModelConfig, TrainConfig


def get_config() -> Config:
    return Config(
        model=ModelConfig(name="table1", binary=True, preprocess="contrast", smoothing=8),
        code=CodeConfig(kind="trits", balance_outputs=True),
        loss=LossConfig(cosine=1.0, cosine_scale=16, cosine_margin=0.1),
        augment=AugmentConfig(
            shift=0.04, rotation=4, zoom=0.04, bend=0.005, light=0.3, blur=1.5, noise=3
        ),
        train=TrainConfig(
            epochs=None,
            epochs_per_palm=0.13,
            palms_per_batch=128,
            images_per_palm=1,
            learning_rate=3e-3,
        ),
    )
