"""Trains a 784-128-10 network of ordinary Values on a directory of MNIST-format IDX files.

    python examples/mnist.py /usr/share/datasets/fashion-mnist

That directory comes from Debian's package dataset-fashion-mnist. Fashion-MNIST is by Han Xiao, Kashif Rasul and Roland
Vollgraf of Zalando Research; MNIST and its file format are by Yann LeCun, Corinna Cortes and Christopher Burges.
"""

import argparse
import gzip
import math
import struct
import sys
import time
import zlib
from pathlib import Path
from typing import Any

import nn

CLASS_COUNT = 10


def read_idx(directory: Path, name: str, dimension_count: int) -> memoryview:
    """Read an IDX file of unsigned bytes, as one row per image or one integer per label."""
    stem = f"{name}-idx{dimension_count}-ubyte"
    names = [stem, stem + ".gz", stem.replace("-idx", ".idx")]  # some copies of MNIST have a dot there
    path = next(filter(Path.is_file, map(directory.joinpath, names)), None)
    if path is None:
        raise ValueError(f"{directory} has no {stem} or {stem}.gz. Pass the directory of MNIST's four files.")
    data = path.read_bytes()
    if data.startswith(b"\x1f\x8b"):  # a browser may decompress a download and keep the .gz suffix
        try:
            data = gzip.decompress(data)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"{path} is truncated or damaged ({error}). Download it again.") from error

    header = struct.Struct(f">4s{dimension_count}I")
    if len(data) < header.size:
        raise ValueError(f"{path} is truncated: it has only {len(data)} bytes. Download it again.")
    magic, item_count, *item_shape = header.unpack_from(data)
    if magic != bytes([0, 0, 8, dimension_count]):
        raise ValueError(f"{path} is not an IDX file of bytes in {dimension_count} dimension(s).")
    payload, item_size = memoryview(data)[header.size :], math.prod(item_shape)
    expected_size = item_count * item_size
    if len(payload) != expected_size:
        raise ValueError(
            f"{path} is truncated or damaged: its header promises {expected_size:,} bytes, but {len(payload):,} follow."
        )
    if not payload:
        raise ValueError(f"{path} holds no data.")
    return payload.cast("B", (item_count, item_size)) if item_shape else payload


def read_split(directory: Path, split: str) -> tuple[memoryview, memoryview]:
    images, labels = read_idx(directory, f"{split}-images", 3), read_idx(directory, f"{split}-labels", 1)
    if len(images) != len(labels):
        raise ValueError(f"The {split} files have {len(images):,} images but {len(labels):,} labels.")
    if max(labels) >= CLASS_COUNT:
        raise ValueError(f"The {split} labels must be from 0 to {CLASS_COUNT - 1}, but go up to {max(labels)}.")
    return images, labels


def count_pixels(images: memoryview) -> int:
    return images.nbytes // len(images)


def scale_pixels(pixels: list[Any]) -> list[Any]:
    """Scale `pixels` to [0, 1]. As part of the model, this keeps the images as bytes, an eighth the size of floats."""
    return [pixel * (1 / 255) for pixel in pixels]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path, help="contains MNIST's four IDX files, optionally gzipped")
    directory = parser.parse_args().directory
    try:
        images, labels = read_split(directory, "train")
        test_images, test_labels = read_split(directory, "t10k")
    except (ValueError, OSError) as error:
        sys.exit(str(error))
    pixel_count, test_pixel_count = count_pixels(images), count_pixels(test_images)
    if pixel_count != test_pixel_count:
        sys.exit(f"The train images have {pixel_count} pixels, but the t10k images have {test_pixel_count}.")

    model = nn.Sequential(scale_pixels, nn.MLP(pixel_count, [128, CLASS_COUNT], seed=0))
    print(f"Training {len(model.parameters()):,} parameters on {len(images):,} images", flush=True)
    start_time = time.perf_counter()
    history = nn.fit(model, images, labels, loss=nn.cross_entropy, epochs=5, seed=0, progress=True)
    print(f"Trained in {time.perf_counter() - start_time:.1f} s, compilation included")
    print("Loss by epoch:", ", ".join(f"{loss:.4f}" for loss in history.loss))

    correct_count = sum(prediction == label for prediction, label in zip(nn.classify(model, test_images), test_labels))
    print(f"Test accuracy: {correct_count / len(test_labels):.2%} of {len(test_labels):,} images")


if __name__ == "__main__":
    main()
