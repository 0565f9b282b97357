"""Encoding the images of a dataset."""

import numpy as np

from palmjax.data.dataset import PalmDataset
from palmjax.encoders.base import Encoder
from palmjax.utils.batching import map_batches


def encode_rows(encoder: Encoder, dataset: PalmDataset, rows: np.ndarray) -> np.ndarray:
    """Returns the templates of `dataset[rows]`, uint8 [rows, bytes], showing progress."""

    def encode_batch(batch_rows: np.ndarray) -> np.ndarray:
        batch = dataset[batch_rows]
        return encoder.encode(batch.images, batch.contexts)

    return map_batches(encode_batch, rows, description="Encoding")
