"""Writing a split in TFDS's format, without its generic feature encoders and compression.

For records this small, those two take longer than decoding the images does.
"""

import itertools
import os
from collections.abc import Iterable
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
from tensorflow_datasets.core import writer
from tensorflow_datasets.proto import tf_example_pb2


class _RecordSerializer:
    """Serializes a flat record of integers, strings, bytes and arrays as a `tf.train.Example`."""

    def serialize_example(self, example: dict[str, Any]) -> bytes:
        proto = tf_example_pb2.Example()
        features = proto.features.feature
        for name, value in example.items():
            if isinstance(value, str | bytes):
                features[name].bytes_list.value.append(
                    value.encode() if isinstance(value, str) else value
                )
            elif isinstance(value, np.ndarray) and value.ndim:
                features[name].bytes_list.value.append(value.tobytes())
            else:
                features[name].int64_list.value.append(int(value))
        return proto.SerializeToString()


class _UncompressedExampleWriter(writer.ExampleWriter):
    def write(self, path: Any, examples: Iterable[tuple[Any, bytes]]) -> Any:
        if self.file_format != tfds.core.FileFormat.ARRAY_RECORD:
            return super().write(path, examples)
        from array_record.python.array_record_module import ArrayRecordWriter  # Linux only.

        record_writer = ArrayRecordWriter(os.fspath(path), "group_size:1,uncompressed")
        for _, serialized in examples:
            record_writer.write(serialized)
        record_writer.close()
        return None


def write_split(
    examples: Iterable[tuple[int, dict[str, Any]]],
    filename_template: tfds.core.ShardedFileTemplate,
    file_format: tfds.core.FileFormat,
    download_config: tfds.download.DownloadConfig,
) -> tfds.core.SplitInfo:
    """Shuffles and shards `examples` as TFDS does, and returns the split's metadata.

    Args:
        examples: Pairs of a unique key and a record with the features of `make_features`.
        filename_template: Names the split and its files.
        file_format: The format of the files.
        download_config: Gives the sharding and `max_examples_per_split`.
    """
    split_writer = writer.Writer(
        serializer=_RecordSerializer(),
        filename_template=filename_template,
        hash_salt=filename_template.split,
        disable_shuffling=False,
        example_writer=_UncompressedExampleWriter(file_format),
        shard_config=download_config.get_shard_config(),
    )
    for key, record in itertools.islice(examples, download_config.max_examples_per_split):
        split_writer.write(key, record)
    shard_lengths, byte_count = split_writer.finalize()
    return tfds.core.SplitInfo(
        name=filename_template.split,
        shard_lengths=shard_lengths,
        num_bytes=byte_count,
        filename_template=filename_template,
    )
