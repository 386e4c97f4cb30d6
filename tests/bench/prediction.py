"""Prints the accuracy and speed of `densight knn` beside streaming regressors, in predict-then-learn order.

usage: prediction.py BINARY STREAM.csv...
Each stream has a header and numeric columns, with the label last.
"""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Hashable
from multiprocessing import Pool
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from river import forest, linear_model, neighbors, preprocessing, tree

Table = NDArray[np.float64]
Features = dict[Hashable, float]

WARM_UP_ROWS = 200


class RecursiveLeastSquares:
    def __init__(self, forgetting_factor: float) -> None:
        self.forgetting_factor = forgetting_factor
        self.covariance = np.zeros((0, 0))
        self.coefficients = np.zeros(0)

    def predict_one(self, x: Features) -> float:
        return float(self.coefficients @ [1, *x.values()]) if self.coefficients.size else 0.0

    def learn_one(self, x: Features, y: float) -> None:
        inputs = np.array([1, *x.values()])
        if not self.coefficients.size:
            self.covariance, self.coefficients = 1e3 * np.eye(len(inputs)), np.zeros(len(inputs))
        direction = self.covariance @ inputs
        gain = direction / (self.forgetting_factor + inputs @ direction)
        self.coefficients += gain * (y - self.coefficients @ inputs)
        covariance = (self.covariance - np.outer(gain, direction)) / self.forgetting_factor
        # Forgetting amplifies any asymmetry from rounding until the filter diverges.
        self.covariance = (covariance + covariance.T) / 2


PEERS: dict[str, Callable[[], Any]] = {
    "RLS 0.99": lambda: RecursiveLeastSquares(0.99),
    "RLS 0.999": lambda: RecursiveLeastSquares(0.999),
    "linear": linear_model.LinearRegression,
    "tree": lambda: tree.HoeffdingAdaptiveTreeRegressor(seed=1),
    "k-NN": neighbors.KNNRegressor,
    "ARF": lambda: forest.ARFRegressor(seed=1),
}


def compute_mae(predictions: list[float], table: Table) -> float:
    errors = np.abs(np.array(predictions, float) - table[:, -1])[WARM_UP_ROWS:]
    return float(np.nan_to_num(errors.mean(), nan=np.inf))


def run_peer(name: str, uses_last_label: bool, table: Table) -> tuple[float, float]:
    """Returns the MAE, and the seconds spent in the regressor itself."""
    model, scaler = PEERS[name](), preprocessing.StandardScaler()
    predictions, last_label, seconds = [], 0.0, 0.0
    for *values, label in table.tolist():
        features: Features = dict(enumerate(values + [last_label] * uses_last_label))
        scaler.learn_one(features)
        # Least squares needs no scaling, and a scale that keeps changing would invalidate its coefficients.
        scaled = features if isinstance(model, RecursiveLeastSquares) else scaler.transform_one(features)
        start = time.perf_counter()
        predictions.append(model.predict_one(scaled))
        model.learn_one(scaled, label)
        seconds += time.perf_counter() - start
        last_label = label
    return compute_mae(predictions, table), seconds


def run_densight(binary: str, file: Path, table: Table) -> tuple[float, float]:
    """Returns the MAE, and the seconds of a whole process that reads the file and reports."""
    column_count = table.shape[1]
    command = [binary, "knn", str(file), "--json", "-y", str(column_count), "-x", ",".join(map(str, range(1, column_count)))]
    output = subprocess.run([*command, "--predictions"], capture_output=True, check=True).stdout
    predictions = [record["predicted"] for record in map(json.loads, output.splitlines()) if record["type"] == "prediction"]
    start = time.perf_counter()
    subprocess.run(command, capture_output=True, check=True)
    seconds = time.perf_counter() - start
    return compute_mae(predictions, table), seconds


def main() -> None:
    binary, *names = sys.argv[1:]
    print("| stream | features | MAE | best peer | its MAE | ratio | µs a row | x river k-NN | x river ARF |")
    print("|---|---|---|---|---|---|---|---|---|")
    for file in map(Path, names):
        table = np.loadtxt(file, delimiter=",", skiprows=1)
        # The timed runs have the machine to themselves.
        mae, seconds = run_densight(binary, file, table)
        results = {(name, False): run_peer(name, False, table) for name in ("k-NN", "ARF")}
        jobs = [(name, uses_last_label) for name in reversed(PEERS) for uses_last_label in (True, False) if (name, uses_last_label) not in results]
        with Pool() as pool:
            results.update(zip(jobs, pool.starmap(run_peer, [(*job, table) for job in jobs], chunksize=1)))
        errors = {name + " with last y" * uses_last_label: result[0] for (name, uses_last_label), result in results.items()}
        errors["last value"] = compute_mae([0.0, *table[:-1, -1]], table)
        best_peer = min(errors, key=errors.__getitem__)
        accuracy = f"{mae:.4g} | {best_peer} | {errors[best_peer]:.4g} | {mae / errors[best_peer]:.2f}"
        speedups = " | ".join(f"{results[name, False][1] / seconds:.0f}" for name in ("k-NN", "ARF"))
        print(f"| {file.stem} | {table.shape[1] - 1} | {accuracy} | {1e6 * seconds / len(table):.1f} | {speedups} |", flush=True)


if __name__ == "__main__":
    np.seterr(all="ignore")
    main()
