"""The one trainer: optimizers, the input pipeline, the train step, the loop and checkpoints."""
