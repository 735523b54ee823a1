"""Prepared TensorFlow Datasets as rows, without TensorFlow. Nothing is downloaded or generated."""

import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from socialjax.data.rows import Row, choose_split
from socialjax.runtime.errors import UserError

_FEATURES = ("FeaturesDict", "Sequence", "Text", "Tensor", "Scalar", "ClassLabel")
_PREPARE = "Prepare it with file_format='array_record', or copy it again."


def read_rows(name: str, parts: Sequence[str] = ()) -> Iterator[Row]:
    """The rows of the split in `parts`. `name` is a folder, as it stands or under $TFDS_DATA_DIR."""
    origin = ":".join(["tfds", name, *parts])
    try:
        import tensorflow_datasets as tfds
        from tensorflow_datasets.core.utils import gcs_utils
    except ImportError as error:
        raise UserError(f"{origin} needs TFDS ({error}). Run: pip install 'socialjax[tfds]'") from error
    gcs_utils._is_gcs_disabled = True  # older versions ask Google's bucket about every data set
    folder = _find(name, origin)
    try:
        for file in ("features.json", "dataset_info.json"):
            json.loads((folder / file).read_bytes(), object_pairs_hook=_refuse_foreign_classes)
        builder = tfds.builder_from_directory(folder)
        split = choose_split(origin, list(builder.info.splits), parts)
        records = builder.as_data_source(split=split)
        for index in range(len(records)):
            yield Row(origin, f"row {index + 1}", _plain(records[index], builder.info.features))
    except UserError:
        raise
    except Exception as error:  # TFDS, protobuf and ArrayRecord each raise their own
        cause = str(error).strip().partition("\n")[0]
        raise UserError(f"{origin} could not be read from {folder} ({cause}). {_PREPARE}") from error


def _find(name: str, origin: str) -> Path:
    """The folder of the newest version. TFDS's own search would import code that goes by the data set's name."""
    data_dir = Path(os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets").expanduser()
    for root in (data_dir / name, Path(name)):
        if (root / "features.json").is_file():
            return root
        found = [file.parent for config in ("", "*/") for file in root.glob(f"{config}*.*.*/features.json")]
        versions = [folder for folder in found if all(map(str.isdecimal, folder.name.split(".")))]
        if len(configs := sorted({folder.parent.name for folder in versions})) > 1:
            raise UserError(f"{origin} has the configs {', '.join(configs)}. Name one, as in tfds:{name}/{configs[0]}.")
        if versions:
            return max(versions, key=lambda folder: tuple(map(int, folder.name.split("."))))
    raise UserError(f"{origin}: {data_dir / name} holds no prepared data set. Prepare it, or set TFDS_DATA_DIR.")


def _refuse_foreign_classes(pairs: list[tuple[str, Any]]) -> None:
    """TFDS imports whichever module a data set names for a feature, and that would run its code."""
    from tensorflow_datasets import features

    allowed = {f"{getattr(features, name).__module__}.{name}" for name in _FEATURES}
    for key, value in pairs:
        if not isinstance(value, str):
            continue
        if key in ("json", "content"):  # older formats nest JSON as text
            json.loads(value, object_pairs_hook=_refuse_foreign_classes)
        elif key in ("pythonClassName", "python_class_name", "type") and "." in value and value not in allowed:
            raise ValueError(f"it has a feature {value}, and only {', '.join(_FEATURES)} are read")


def _plain(value: Any, feature: Any) -> Any:
    """As JSON would hold it, with class labels by name. A sequence of objects stays an object of lists."""
    from tensorflow_datasets import features

    while isinstance(feature, features.Sequence):
        feature = feature.feature
    if isinstance(value, dict):
        return {name: _plain(item, feature[name]) for name, item in value.items()}
    if isinstance(value, list | np.ndarray):
        return [_plain(item, feature) for item in value]
    if isinstance(feature, features.ClassLabel):
        return feature.int2str(int(value)) if value >= 0 else None
    if isinstance(value, float | np.floating):
        return float(str(np.float32(value)))  # stored in 32 bits, where 0.1 is 0.10000000149
    value = value.item() if isinstance(value, np.generic) else value
    return value.decode() if isinstance(value, bytes) else value
