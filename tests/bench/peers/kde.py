"""Prints the seconds that KDEpy takes from the f64 values on standard input to a density."""

import os
import sys
import timeit

import numpy as np
from KDEpy import FFTKDE

values = np.frombuffer(sys.stdin.buffer.read()).copy()
print(min(timeit.repeat(lambda: FFTKDE(bw=0.05).fit(values).evaluate(1024), number=1, repeat=int(os.environ["REPEATS"]))))
