"""Summarises an archive of text files with Spark and densight.

Each partition is piped through one densight, and the driver merges their states:

    spark-submit spark_job.py 'logs/*.jsonl.gz' density -f took --by route

The binary must be on the PATH of the driver and of every executor. The files hold a record a
line. For tables with a header, put --header before the path.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice

from pyspark import SparkContext

LINES_PER_WRITE = 4096


def pipe(arguments: list[str], pieces: Iterable[bytes]) -> bytes:
    """Runs densight on the pieces and gives its output. RDD.pipe would mangle a binary state."""
    command = ["densight", *arguments]
    with tempfile.TemporaryFile() as output:
        # If it stops reading, its status and its message say why.
        with (
            suppress(BrokenPipeError),
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output) as child,
        ):
            assert child.stdin
            child.stdin.writelines(pieces)
        if child.wait():
            raise subprocess.CalledProcessError(child.returncode, command)
        output.seek(0)
        return output.read()


def summarise(
    model: list[str], header: list[str], partition: Iterable[str]
) -> Iterator[bytes]:
    """The state of one partition, which gets the header whether or not it starts a file."""
    rows = (line for line in partition if line.strip() and line not in header)
    if (first := next(rows, None)) is None:
        return
    lines = chain(header, [first], rows)
    blocks = iter(lambda: list(islice(lines, LINES_PER_WRITE)), [])
    yield pipe(
        [*model, "--save", "-"], ("\n".join([*block, ""]).encode() for block in blocks)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--header", action="store_true", help="files share a first line of names"
    )
    parser.add_argument("--partitions", type=int, help="the least number of partitions")
    parser.add_argument("path", help="files, as Spark's textFile takes them")
    parser.add_argument(
        "model", nargs=argparse.REMAINDER, help="a densight command and its flags"
    )
    args = parser.parse_args()

    with SparkContext(appName="densight") as spark:
        lines = spark.textFile(args.path, args.partitions)
        header = lines.take(1) if args.header else []
        states = lines.mapPartitions(partial(summarise, args.model, header)).collect()
    sys.stdout.buffer.write(pipe(["merge", "-"], states))


if __name__ == "__main__":
    main()
