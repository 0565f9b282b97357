"""Palm images in memory: loading, sampling, augmentation and synthesis."""
