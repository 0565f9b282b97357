"""The DDH teacher as published: VGG-16, with the losses and the schedule of `student_paper`."""

from palmjax.config import Config, load_config


def get_config() -> Config:
    return load_config("student_paper", {"model.name": "vgg16", "model.preprocess": "imagenet"})
