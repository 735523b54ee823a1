"""Hugging Face data sets, on the hub or in a folder, as rows."""

from collections.abc import Sequence

from socialjax.data.tables import Row
from socialjax.runtime.errors import UserError, suggest


def read_hub_rows(name: str, parts: Sequence[str] = ()) -> list[Row]:
    """The rows of one split. `parts` is a config, a split or both; either may be left out where there is only one."""
    import datasets

    origin = ":".join(["hf", name, *parts])
    parts = list(parts)
    try:
        has_config = len(parts) == 2 or (parts and parts[0] in datasets.get_dataset_config_names(name))
        config = parts.pop(0) if has_config else None
        # By default the CSV reader turns an option that reads "None" or "NA" into an empty cell.
        is_csv = datasets.load_dataset_builder(name, config).name == "csv"
        settings = {"keep_default_na": False, "na_values": [""]} if is_csv else {}
        splits = datasets.load_dataset(name, config, **settings)
    except Exception as error:  # datasets passes on whatever its readers and its HTTP client raise
        raise UserError(
            f"{origin} could not be loaded ({error}). Check the name and the network, or download it and name the file."
        ) from error

    if not parts and len(splits) > 1:
        raise UserError(f"{origin} has the splits {', '.join(splits)}. Name one, as in {origin}:{next(iter(splits))}.")
    split = parts[0] if parts else next(iter(splits))
    if split not in splits:
        raise UserError(f"{origin}: there is no split {split!r}. {suggest(split, map(str, splits))}")
    records = splits[split].to_list()
    for column, feature in splits[split].features.items():
        if isinstance(feature, datasets.ClassLabel):  # stored as an index into its names, and as -1 when withheld
            for record in records:
                record[column] = dict(enumerate(feature.names)).get(record[column])
    return [Row(origin, f"row {number}", record) for number, record in enumerate(records, 1)]
