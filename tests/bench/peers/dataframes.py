"""Prints the seconds that Polars with KDEpy, and DuckDB, take on the files of the inputs benchmark.

The files are in the working directory. The libraries are warm, so their start-up does not count.
Standard input holds the number of repeats, as a raw f64.
"""

import sys
import timeit
from array import array
from collections.abc import Callable
from datetime import datetime

import duckdb
import polars as pl
from KDEpy import FFTKDE

PATTERN = r"in\s([\d.]+)"


def estimate_densities(frame: pl.DataFrame) -> None:
    """Estimates the density of each column."""
    for column in frame:
        FFTKDE(bw=0.5).fit(column.to_numpy()).evaluate(1024)


def process_numbers() -> None:
    """One number a line."""
    estimate_densities(pl.read_csv("numbers", has_header=False))


def process_table() -> None:
    """Two columns of six."""
    estimate_densities(pl.read_csv("csv", columns=["b", "e"]))


def query_duckdb(label: str, value: str, source: str) -> None:
    """Computes percentiles of `value` by `label`."""
    percentiles = f"approx_quantile({value}, [0.5, 0.95, 0.99])"
    duckdb.execute(f"SELECT {label}, {percentiles} FROM {source} GROUP BY 1").fetchall()


def query_polars(label: pl.Expr, value: pl.Expr, source: pl.LazyFrame) -> None:
    """Computes percentiles of `value` by `label`."""
    rows = source.select(label=label, value=value)
    rows.group_by("label").agg(
        pl.col("value").quantile(level).alias(str(level)) for level in (0.5, 0.95, 0.99)
    ).collect()


def create_json_benchmarks(file: str) -> list[Callable[[], None]]:
    """Percentiles by route, in DuckDB and in Polars."""
    source = f"read_ndjson('{file}', columns = {{route: 'VARCHAR', ms: 'DOUBLE'}})"
    schema = {"route": pl.String, "ms": pl.Float64}
    return [
        lambda: query_duckdb("route", "ms", source),
        lambda: query_polars(
            pl.col("route"), pl.col("ms"), pl.scan_ndjson(file, schema=schema)
        ),
    ]


def process_access_log_in_duckdb() -> None:
    """Percentiles of the last column by path."""
    source = "read_csv('access', delim = ' ', header = false, quote = '\"')"
    query_duckdb("split_part(column05, ' ', 2)", "column10", source)


def process_access_log_in_polars() -> None:
    """Percentiles of the last column by path."""
    source = pl.scan_csv("access", separator=" ", has_header=False)
    query_polars(pl.nth(5).str.split(" ").list.get(1), pl.nth(10), source)


def process_pattern_in_duckdb() -> None:
    """Percentiles of a capture group."""
    columns = "columns = {line: 'VARCHAR'}, auto_detect = false"
    value = f"regexp_extract(line, '{PATTERN}', 1)::DOUBLE"
    query_duckdb("'all'", value, f"read_csv('pattern', header = false, {columns})")


def process_pattern_in_polars() -> None:
    """Percentiles of a capture group."""
    value = pl.nth(0).str.extract(PATTERN).cast(pl.Float64)
    query_polars(pl.lit(0), value, pl.scan_csv("pattern", has_header=False))


def create_series_benchmarks(file: str, start: str | None) -> list[Callable[[], None]]:
    """Percentiles by route of the rows after `start`, in DuckDB and in Polars."""
    source = f"read_csv('{file}')" + (f" WHERE ts > '{start}'" if start else "")
    frame = pl.scan_csv(file, try_parse_dates=start is not None)
    if start:
        frame = frame.filter(pl.col("ts") > datetime.fromisoformat(start))
    return [
        lambda: query_duckdb("route", "ms", source),
        lambda: query_polars(pl.col("route"), pl.col("ms"), frame),
    ]


BENCHMARKS = [
    process_numbers,
    process_table,
    *create_json_benchmarks("json"),
    *create_json_benchmarks("json.gz"),
    process_access_log_in_duckdb,
    process_access_log_in_polars,
    process_pattern_in_duckdb,
    process_pattern_in_polars,
    *create_series_benchmarks("1000-series", None),
    *create_series_benchmarks("time-window", "2026-01-01T03:47:00+00:00"),
]

[repeats] = array("d", sys.stdin.buffer.read())
for benchmark in BENCHMARKS:
    print(min(timeit.repeat(benchmark, number=1, repeat=int(repeats))))
