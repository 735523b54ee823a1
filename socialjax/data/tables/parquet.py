"""Parquet as rows."""

from socialjax.data.rows import Row, check_size
from socialjax.runtime.errors import UserError


def read_parquet(data: bytes, origin: str) -> list[Row]:
    import pyarrow
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(data))
        check_size(sum(file.metadata.row_group(n).total_byte_size for n in range(file.num_row_groups)), origin)
        records = file.read().to_pylist()
    except UserError:
        raise
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise UserError(f"{origin} is a damaged Parquet file ({error}). Write or copy it again.") from error
    return [Row(origin, f"row {number}", record) for number, record in enumerate(records, 1)]
