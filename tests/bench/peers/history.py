"""Compares a history with Parquet and DuckDB on one day of requests to 20 routes.

The arguments are the path of densight and, for a shorter run, the row count. Both sides get the
same number of runs. densight's time includes its start-up, and DuckDB's does not.
"""

import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path

import duckdb

REPEAT_COUNT = 3
PROBABILITIES = "0.5,0.95,0.99"
RANGES = {
    "the day": ("2026-01-01T00:00:00Z", "2026-01-02T00:00:00Z"),
    "00:01 to 23:59": ("2026-01-01T00:01:00Z", "2026-01-01T23:59:00Z"),
}


def measure_seconds(operation: Callable[[], object]) -> float:
    """Returns the shortest time of the runs."""
    return min(timeit.repeat(operation, number=1, repeat=REPEAT_COUNT))


def run_densight(*args: str | Path) -> None:
    """Runs the binary, and discards its records."""
    subprocess.run([sys.argv[1], *args], stdout=subprocess.DEVNULL, check=True)


def write_tables(csv: Path, parquet: Path, row_count: int) -> None:
    """Writes the same log-normal latencies in both formats."""
    duckdb.execute(
        f"""COPY (SELECT epoch_ms(1767225600000 + i * 86400000 // {row_count}) AS ts,
            'r' || hash(i) % 20 AS route,
            round(exp(3 + sqrt(-2 * ln(1 - random())) * cos(2 * pi() * random())), 3) AS ms
        FROM range({row_count}) AS rows(i)) TO '{parquet}'"""
    )
    duckdb.execute(
        f"COPY (FROM '{parquet}') TO '{csv}' (TIMESTAMPFORMAT '%Y-%m-%dT%H:%M:%S.%gZ')"
    )


def compare_query(history: Path, parquet: Path, name: str) -> None:
    """Prints the time of the quantiles of each route in one range."""
    since, until = RANGES[name]
    flags = [f"--since={since}", f"--until={until}", f"--quantiles={PROBABILITIES}"]
    query = f"""SELECT route, approx_quantile(ms, [{PROBABILITIES}]) FROM '{parquet}'
        WHERE ts >= '{since}' AND ts < '{until}' GROUP BY route"""
    seconds = measure_seconds(lambda: run_densight("query", history, *flags))
    peer_seconds = measure_seconds(lambda: duckdb.execute(query).fetchall())
    print(
        f"| query of {name} | {seconds * 1e3:.0f} ms | DuckDB {peer_seconds * 1e3:.0f} ms "
        f"| {peer_seconds / seconds:.0f}x |"
    )


def compare_history(directory: Path, row_count: int) -> None:
    """Prints the table."""
    csv, parquet, history = (directory / name for name in ("x.csv", "x.parquet", "db"))
    write_tables(csv, parquet, row_count)
    flags = ["density", str(csv), "--field=ms", "--by=route", "--time=ts"]

    def record_history() -> None:
        history.unlink(missing_ok=True)
        run_densight(*flags, "--history", history)

    plain_seconds = measure_seconds(lambda: run_densight(*flags))
    seconds = measure_seconds(record_history)
    size, peer_size = (path.stat().st_size / 1e6 for path in (history, parquet))
    print(
        f"| {row_count:,} rows | history | compared with | ratio |\n|---|---|---|---|"
    )
    print(
        f"| recording | {seconds:.2f} s | {plain_seconds:.2f} s without "
        f"| {plain_seconds / seconds:.0%} |"
    )
    print(
        f"| size | {size:.1f} MB | Parquet {peer_size:.0f} MB | 1/{peer_size / size:.1f} |"
    )
    for name in RANGES:
        compare_query(history, parquet, name)


with tempfile.TemporaryDirectory() as directory_name:
    compare_history(Path(directory_name), int(sys.argv[2]) if sys.argv[2:] else 10**8)
