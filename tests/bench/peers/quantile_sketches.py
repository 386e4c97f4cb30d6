"""Prints the quantiles at i/1000 of a KLL sketch, then of a t-digest, for each of several sizes.

Standard input holds f64 values: the number of sizes, each size in bytes, then the samples.
Each peer gets the greatest k at which it serialises to at most that size.
"""

import sys

import numpy as np
from datasketches import kll_floats_sketch, tdigest_float

PROBABILITIES = [index / 1000 for index in range(1, 1000)]
K_VALUES = [round(10 * 1.05**step) for step in range(110)]

values = np.frombuffer(sys.stdin.buffer.read())
size_count = int(values[0])
samples = values[1 + size_count :].astype(np.float32)

for max_bytes in values[1 : 1 + size_count]:
    for create_sketch in (kll_floats_sketch, tdigest_float):
        for k in K_VALUES:
            candidate = create_sketch(k)
            candidate.update(samples)
            if k > K_VALUES[0] and len(candidate.serialize()) > max_bytes:
                break
            sketch = candidate
        print(*(sketch.get_quantile(probability) for probability in PROBABILITIES))
