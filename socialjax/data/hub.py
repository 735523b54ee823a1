"""Hugging Face data sets, on the hub or in a folder, as rows."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from socialjax.data.rows import Row, choose_split
from socialjax.runtime import outages
from socialjax.runtime.errors import Unreachable, UserError, chain

if TYPE_CHECKING:
    import datasets

# Not pandas's pickles, which some versions of `datasets` would run. It refuses loading scripts itself.
_FORMATS = ("csv", "json", "parquet", "arrow")
_MOST_COLUMNS = 1000
_BUSY = {429, 500, 502, 503, 504}


def read_rows(name: str, parts: Sequence[str] = ()) -> Iterator[Row]:
    """The rows of one split. `parts` is a config, a split or both; either may be left out where there is only one."""
    import datasets

    origin = ":".join(["hf", name, *parts])
    try:
        splits, wanted = _open(name, parts)
    except Exception as error:  # datasets passes on whatever its readers and its HTTP client raise
        cause = error.__cause__ if isinstance(error, datasets.exceptions.DatasetGenerationError) else error
        raise (Unreachable if _may_pass(error) else UserError)(
            f"{origin} could not be loaded ({cause}). Check the name and the network, or download it and name the file."
        ) from error
    yield from rows_of(splits[choose_split(origin, list(map(str, splits)), wanted)], origin)


def rows_of(split: "datasets.Dataset", origin: str) -> Iterator[Row]:
    import datasets

    # A class label is stored as an index into its names, and as -1 when withheld.
    labels = {
        column: dict(enumerate(feature.names))
        for column, feature in split.features.items()
        if isinstance(feature, datasets.ClassLabel)
    }
    # Straight from Arrow, whatever `set_format` was saved, and so that no image or sound is fetched or decoded.
    records = (record for batch in split.with_format("arrow").iter(1000) for record in batch.to_pylist())
    for number, record in enumerate(records, 1):
        yield Row(origin, f"row {number}", record | {name: label.get(record[name]) for name, label in labels.items()})


def _may_pass(error: Exception) -> bool:
    """`datasets` raises ConnectionError also when the user has set it offline."""
    import datasets
    from huggingface_hub.errors import LocalEntryNotFoundError  # the hub did not answer, and nothing is cached

    unanswered = any(isinstance(link, LocalEntryNotFoundError) for link in chain(error))
    statuses = {getattr(getattr(link, "response", None), "status_code", None) for link in chain(error)}
    return not datasets.config.HF_HUB_OFFLINE and (unanswered or outages.is_passing(error) or bool(statuses & _BUSY))


def _open(name: str, parts: Sequence[str]) -> tuple[Mapping[str, Any], Sequence[str]]:
    """The splits, and what is left of `parts` without the config."""
    import datasets

    if Path(name, "dataset_dict.json").exists() or Path(name, "state.json").exists():  # written by save_to_disk
        saved = datasets.load_from_disk(name)
        return saved if isinstance(saved, dict) else {str(saved.split or "train"): saved}, parts
    has_config = len(parts) == 2 or (len(parts) == 1 and parts[0] in datasets.get_dataset_config_names(name))
    config = parts[0] if has_config else None
    builder = datasets.load_dataset_builder(name, config)
    if builder.name not in (*_FORMATS, "cache"):
        raise ValueError(f"its format is {builder.name}, not one of {', '.join(_FORMATS)}")
    settings: dict[str, Any] = {}
    if builder.name == "csv":  # left alone, pandas reads "None" as an empty cell and "007" as 7
        settings = {"keep_default_na": False, "na_values": [""]}
        settings["index_col"] = False  # or a comma at the end of each row would shift its cells
        if builder.info.features is None:
            settings["converters"] = dict.fromkeys(range(_MOST_COLUMNS), str)
    return datasets.load_dataset(name, config, **settings), parts[has_config:]
