"""A fixed teacher's outputs for the training images."""

from dataclasses import dataclass

import numpy as np

from palmjax.data.dataset import PalmDataset
from palmjax.data.geometry import apply_dihedral_transform
from palmjax.encoders.base import Encoder
from palmjax.encoders.model_file import compute_model_fingerprint
from palmjax.utils.batching import map_batches
from palmjax.utils.files import get_cache_directory, write_atomically


@dataclass(frozen=True)
class TeacherTargets:
    """What the distillation losses read.

    Attributes:
        embeddings: float32 [images, dihedral transforms, dimension], of the unaugmented images.
        class_centers: float32 [classes, dimension], the mean direction of each class.
    """

    embeddings: np.ndarray
    class_centers: np.ndarray


def compute_teacher_targets(
    teacher: Encoder, dataset: PalmDataset, transform_count: int
) -> TeacherTargets:
    """Embeds the training images. The result is cached for the teacher's other students.

    Args:
        teacher: Any model.
        dataset: The training images, at the teacher's size and channels.
        transform_count: The number of dihedral transforms that count as classes.
    """
    embeddings = np.stack(
        [_embed_with_cache(teacher, dataset, index) for index in range(transform_count)]
    )
    directions = _normalize_rows(embeddings)
    means = [
        directions[:, dataset.palm_ids == palm].mean(1) for palm in np.unique(dataset.palm_ids)
    ]
    class_centers = _normalize_rows(np.stack(means, axis=1)).reshape(-1, embeddings.shape[2])
    return TeacherTargets(embeddings.swapaxes(0, 1), class_centers)


def _normalize_rows(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def _embed_with_cache(teacher: Encoder, dataset: PalmDataset, transform_index: int) -> np.ndarray:
    name = f"{compute_model_fingerprint(teacher)}-{dataset.fingerprint()}-{transform_index}.npy"
    path = get_cache_directory() / "teacher-outputs" / name
    if not path.exists():
        embeddings = map_batches(
            lambda rois: teacher.embed(
                [apply_dihedral_transform(roi, transform_index) for roi in rois]
            ),
            dataset.images,
            description="Teacher",
        )
        with write_atomically(path) as temporary_path:
            np.save(temporary_path, embeddings)
    return np.load(path)
