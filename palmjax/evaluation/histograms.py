"""The pair evaluator: reduces blocks of distances to histograms and ranks on every device."""

import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from tqdm import tqdm

from palmjax.encoders.distance import Distance
from palmjax.errors import PalmjaxError
from palmjax.evaluation.metrics import ScoreHistograms
from palmjax.kernels.layout import allocate_aligned_zeros

# Pairs in one device's block, far below the range of an int32 count. An accelerator that computes
# the distances itself takes larger blocks, or dispatch would dominate.
_BLOCK_PAIRS, _ACCELERATOR_BLOCK_PAIRS = 2**21, 2**26
_SMALL_TEMPLATE_BYTES = 1024  # Larger ones get fewer pairs, which bounds the time of a block.
_VECTOR_WIDTH = 16  # On a CPU, blocks of whole vectors are reduced 15 % faster.
_DEVICE_AXIS = "devices"


@dataclass(frozen=True)
class TemplateSet:
    """The probes or the gallery.

    Attributes:
        templates: uint8 [n, template_bytes].
        palm_ids: int [n]. A pair is genuine if its palm ids are equal.
        subject_ids: int [n].
        usable: bool [n]. False marks a failure to acquire, whose template is ignored.
    """

    templates: np.ndarray
    palm_ids: np.ndarray
    subject_ids: np.ndarray
    usable: np.ndarray

    def __len__(self) -> int:
        return len(self.palm_ids)


class _ProbeBlock(NamedTuple):
    """One device's probes. Every array but `inputs` is [probes]."""

    inputs: Any  # `prepare_for_device` of the templates, or host distances [gallery, probes].
    indices: Any  # -1 for padding.
    palm_indices: Any  # Among the gallery's palms; -1 without a mate.
    subject_indices: Any  # Counted from the block's first subject.
    min_distances: Any  # The failure bin for an image without a template, and otherwise 0.


class _Gallery(NamedTuple):
    inputs: Any  # `prepare_for_device` of the templates, or None if the host computes distances.
    palm_indices: Any
    min_distances: Any


def _reduce_block(
    probes: _ProbeBlock,
    gallery: _Gallery,
    *,
    device_distance: Distance | None,
    failure_bin: int,
    palm_count: int,
    subject_count: int,
    all_pairs: bool,
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Returns counts [subjects, 2, bins], ranks [probes] and nearest impostors [probes]."""
    distances = probes.inputs  # [gallery, probes], since XLA is slow to reduce segments of a row.
    if device_distance:
        distances = device_distance.compute_on_device(probes.inputs, gallery.inputs)
        _check_integer_dtype(device_distance, distances)
    min_distances = jnp.maximum(probes.min_distances, gallery.min_distances[:, None])
    distances = jnp.maximum(distances, min_distances)
    rows, columns = probes.indices, jnp.arange(len(distances))[:, None]
    if all_pairs:
        distances = jnp.where(rows == columns, failure_bin, distances)

    palm_distances = jax.ops.segment_min(distances, gallery.palm_indices, palm_count)
    is_mate = probes.palm_indices == jnp.arange(palm_count)[:, None]
    mate_distances = jnp.where(is_mate, palm_distances, failure_bin).min(0)
    ranks = jnp.where(mate_distances < failure_bin, (palm_distances <= mate_distances).sum(0), 0)
    nearest_impostors = jnp.where(is_mate, failure_bin, palm_distances).min(0)

    is_genuine = probes.palm_indices == gallery.palm_indices[:, None]
    bins = (probes.subject_indices * 2 + is_genuine) * (failure_bin + 1) + distances
    if all_pairs:
        bins = jnp.where(is_pair_counted(rows, columns), bins, failure_bin)
    counts = jax.lax.cond(  # Skips a block of padding, and keeps XLA vectorizing `bins`.
        rows[0] >= 0,
        lambda zeros: zeros.at[bins].add(1, mode="promise_in_bounds", wrap_negative_indices=False),
        lambda zeros: zeros,
        jnp.zeros(subject_count * 2 * (failure_bin + 1), jnp.int32),
    )
    # An impostor pair in the failure bin lacks a template, or is counted in another block.
    counts = counts.reshape(subject_count, 2, failure_bin + 1).at[:, 0, failure_bin].set(0)
    return counts, ranks, nearest_impostors


def is_pair_counted(probe_indices: Any, gallery_indices: Any) -> Any:
    """Selects one order of each pair of distinct images, for `all_pairs`.

    The probe is the first and the second image in turn, so that subjects get equal pair counts.
    """
    is_odd = (probe_indices + gallery_indices) & 1 == 1
    return (probe_indices != gallery_indices) & ((probe_indices < gallery_indices) ^ is_odd)


def _check_integer_dtype(distance: Distance, distances: Any) -> None:
    if not np.issubdtype(distances.dtype, np.integer):
        raise PalmjaxError(
            f"{type(distance).__name__} returned {distances.dtype} distances; expected integers "
            "from 0 to max_integer_distance. Evaluate float distances with `palmjax evaluate "
            "--scores` or `palmjax.evaluation.float_distances.score_float_distances`."
        )


def _compute_host_distances(
    distance: Distance, probes: np.ndarray, gallery: np.ndarray, block: np.ndarray
) -> np.ndarray:
    """Maps probe indices [devices, block size] to int32 [devices, gallery, block size]."""
    distances = distance.compute_on_host(probes[block[block >= 0]], gallery)
    _check_integer_dtype(distance, distances)
    if distances.min() < 0 or distances.max() > distance.max_integer_distance:
        raise PalmjaxError(
            f"{type(distance).__name__} returned distances from {distances.min()} to "
            f"{distances.max()}; expected 0 to {distance.max_integer_distance}."
        )
    if len(distances) < block.size:
        distances = np.pad(distances, [(0, block.size - len(distances)), (0, 0)])
    device_count, block_size = block.shape
    transposed = allocate_aligned_zeros((device_count, len(gallery), block_size), np.int32)
    for shard, output in zip(np.split(distances, device_count), transposed, strict=True):
        cv2.transpose(shard.astype(np.int32, copy=False), output)
    return transposed


@functools.lru_cache(maxsize=32)
def _make_block_reducer(**static_arguments: Any) -> Callable:
    reduce_block = functools.partial(_reduce_block, **static_arguments)
    return jax.pmap(reduce_block, _DEVICE_AXIS, in_axes=(0, None), devices=jax.local_devices())


def _partition_probes(subject_indices: np.ndarray, max_block_size: int) -> np.ndarray:
    """Returns probe indices [blocks, devices, block size], padded with -1.

    Probes are sorted by subject, so that a block touches few rows of the histograms.
    """
    probe_count, device_count = len(subject_indices), jax.local_device_count()
    block_size = max(min(max_block_size, -(-probe_count // device_count)), 1)
    if block_size == max_block_size > _VECTOR_WIDTH:
        block_size -= block_size % _VECTOR_WIDTH
    padding = -probe_count % (device_count * block_size)
    order = np.pad(np.argsort(subject_indices, kind="stable"), (0, padding), constant_values=-1)
    return order.reshape(-1, device_count, block_size)


def compute_score_histograms(
    distance: Distance,
    probes: TemplateSet,
    gallery: TemplateSet,
    all_pairs: bool = False,
    block_pairs: int | None = None,
) -> ScoreHistograms:
    """Scores every probe against the gallery, holding one block of the matrix at a time.

    The local devices compute the distances if `distance.is_faster_on_device`, and otherwise the
    host does. The devices always do the reduction.

    Args:
        distance: Compares the templates.
        probes: The probe templates.
        gallery: The gallery templates.
        all_pairs: Whether `probes` and `gallery` are the same images. Each unordered pair of
            distinct images then counts once.
        block_pairs: The maximum number of pairs on one device at a time. None chooses it.

    Returns:
        The histograms and ranks.

    Raises:
        PalmjaxError: If `distance` returns anything but integers within its range.
    """
    platform = jax.default_backend()
    is_on_device = distance.is_faster_on_device(platform)
    if block_pairs is None:
        is_accelerated = is_on_device and platform != "cpu"
        block_pairs = _ACCELERATOR_BLOCK_PAIRS if is_accelerated else _BLOCK_PAIRS
        block_pairs //= max(distance.template_bytes // _SMALL_TEMPLATE_BYTES, 1)
    subject_indices = np.unique(probes.subject_ids, return_inverse=True)[1]
    blocks = _partition_probes(subject_indices, block_pairs // len(gallery))
    first_subjects = subject_indices[blocks[..., :1]]
    block_subjects = np.where(blocks < 0, 0, subject_indices[blocks] - first_subjects)
    block_subject_count = int(block_subjects.max()) + 1

    failure_bin = distance.max_integer_distance + 1
    palm_ids, gallery_palms, image_counts = np.unique(
        gallery.palm_ids, return_inverse=True, return_counts=True
    )
    has_mate = np.isin(probes.palm_ids, palm_ids[image_counts > all_pairs])
    # Index -1, the padding, reads the appended entries.
    probe_palms = np.append(np.where(has_mate, np.searchsorted(palm_ids, probes.palm_ids), -1), -1)
    min_distances = np.append(failure_bin * ~probes.usable, failure_bin)
    device_gallery = jax.device_put(
        _Gallery(
            distance.prepare_for_device(gallery.templates) if is_on_device else None,
            gallery_palms,
            failure_bin * ~gallery.usable,
        ),
        NamedSharding(Mesh(jax.local_devices(), _DEVICE_AXIS), PartitionSpec()),
    )
    reduce_block = _make_block_reducer(
        device_distance=distance if is_on_device else None,
        failure_bin=failure_bin,
        palm_count=len(palm_ids),
        subject_count=block_subject_count,
        all_pairs=all_pairs,
    )

    def dispatch_block(block: np.ndarray, subjects: np.ndarray) -> tuple:
        if is_on_device:
            shards = [distance.prepare_for_device(probes.templates[shard]) for shard in block]
            inputs = jax.tree.map(lambda *leaves: np.stack(leaves), *shards)
        else:
            inputs = _compute_host_distances(distance, probes.templates, gallery.templates, block)
        probe_block = _ProbeBlock(inputs, block, probe_palms[block], subjects, min_distances[block])
        return reduce_block(probe_block, device_gallery)

    subject_count = subject_indices.max() + 1
    totals = np.zeros((subject_count + block_subject_count, 2, failure_bin + 1), np.int64)
    ranks, nearest_impostors = np.zeros((2, len(probes) + 1), np.int64)
    # Each block is dispatched before the results of the previous one are fetched.
    results = itertools.pairwise(itertools.chain(map(dispatch_block, blocks, block_subjects), [()]))
    progress = tqdm(results, "Scoring pairs", len(blocks), leave=False, delay=1)
    for (result, _), block, starts in zip(progress, blocks, first_subjects[..., 0], strict=True):
        counts, ranks[block], nearest_impostors[block] = jax.device_get(result)
        for start, shard_counts in zip(starts, counts, strict=True):
            totals[start : start + block_subject_count] += shard_counts
    return ScoreHistograms(
        genuine=totals[:subject_count, 1],
        impostor=totals[:subject_count, 0],
        bin_distances=np.arange(failure_bin) * distance.scale,
        ranks=ranks[:-1][has_mate],
        rank_subjects=subject_indices[has_mate],
        nearest_impostors=nearest_impostors[:-1],
    )
