"""Fuzz the model files in tests/fixtures: corrupt one, then load, predict, train, save and export it.

Each seed must give a clear error or a working model. The seeds run in a child process with resource limits,
so that a crash or a hang is counted as a fault. The memory limit requires Linux.
"""

import argparse
import faulthandler
import io
import json
import logging
import os
import resource
import signal
import subprocess
import sys
import traceback
import warnings
from collections import Counter
from contextlib import redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import mutations
import numpy as np
import specimens

import netlet

MAX_EXTRA_BYTES = 2**30  # of address space, in addition to what the valid files need
CPU_TIMEOUT_SECONDS, WALL_TIMEOUT_SECONDS = 20, 300  # per seed, which may compile kernels for another dtype
OUTCOMES = "rejected by load", "clear error in use", "works", "overflows", "fault"
REJECTED, CLEAR_ERROR, WORKS, OVERFLOWS, FAULT = OUTCOMES


def choose_case(seed, names):
    """Return the specimen name, the mutation name, whether to repair the checksum, and the generator.

    The checksum is repaired for three seeds in four.
    """
    random = Random(seed)
    return random.choice(names), random.choice([*mutations.MUTATIONS]), seed % 4 > 0, random


def _exercise_model(model, X, y, methods, directory):
    """Use the model in every way, and return whether its outputs are finite. It may lack some `methods`."""
    outputs = [getattr(model, method)(X) for method in methods if hasattr(model, method)]
    if hasattr(model, "sample"):
        outputs.append(model.sample(2, random_state=0))
    with suppress(netlet.InputError):  # some kinds have no ONNX form
        netlet.export_onnx(model, directory / "model.onnx")
    specimens.resume_training(model, X, y).save(directory / "again.netlet")
    netlet.load(directory / "again.netlet")
    return all(np.isfinite(output).all() for output in outputs if output.dtype.kind == "f")


def _is_expected_error(error):
    """Return whether `error` is a netlet error, or comes from scikit-learn's parameter or input checks."""
    is_sklearn_check = isinstance(error, ValueError) and "sklearn/utils/" in _get_last_frame(error).filename
    return is_sklearn_check or isinstance(error, netlet.NetletError)


def _get_last_frame(error):
    return traceback.extract_tb(error.__traceback__)[-1]


def _run_seed(seed, names, directory):
    """Run one seed and return its outcome. Any exception is a fault."""
    name, mutation, repair, random = choose_case(seed, names)
    original_path, X, y, outputs = specimens.read_specimen(name)
    data = mutations.MUTATIONS[mutation](original_path.read_bytes(), random)
    (path := directory / "corrupt.netlet").write_bytes(mutations.repair_checksum(data) if repair else data)
    try:
        model = netlet.load(path)
    except netlet.ModelFileError as error:
        if len(str(error).splitlines()) > 1 or len(str(error)) > 1000:
            raise
        return REJECTED
    if not repair:
        assert (
            netlet.store.read(path).compute_checksum() == netlet.store.read(original_path).compute_checksum()
        ), "undetected"
    try:
        return WORKS if _exercise_model(model, X, y, outputs, directory) else OVERFLOWS
    except Exception as error:
        if not _is_expected_error(error):
            raise
        return CLEAR_ERROR


def _run_worker(seeds, names, directory):
    """Print one JSON line per finished seed. A timer signal kills this process if a seed times out."""
    warnings.simplefilter("ignore")
    logging.disable()
    faulthandler.enable()
    faulthandler.register(signal.SIGPROF, chain=True)
    for name in names:  # imports, compilation and thread pools come before the limits
        path, X, y, outputs = specimens.read_specimen(name)
        _exercise_model(netlet.load(path), X, y, outputs, directory)
    address_space_bytes = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(
        resource.RLIMIT_AS, (address_space_bytes + MAX_EXTRA_BYTES, address_space_bytes + MAX_EXTRA_BYTES)
    )
    print("ready", flush=True)
    for seed in seeds:
        signal.setitimer(signal.ITIMER_PROF, CPU_TIMEOUT_SECONDS)
        signal.alarm(WALL_TIMEOUT_SECONDS)
        try:
            with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):  # `verbose` may now be set
                result = _run_seed(seed, names, directory), ""
        except BaseException as error:  # a panic in Polars or safetensors is not an Exception
            frames = traceback.extract_tb(error.__traceback__)
            netlet_frames = [
                frame for frame in frames if frame.filename.startswith(netlet.__path__[0])
            ] or frames
            result = (
                FAULT,
                f"{Path(netlet_frames[-1].filename).name}:{netlet_frames[-1].lineno} {error!r:.200}",
            )
        print(json.dumps(result), flush=True)


def run_seeds(seeds, names):
    """Yield (seed, outcome, cause of the fault) for a range of seeds."""
    while seeds:
        with TemporaryDirectory() as directory:
            command = [
                __file__,
                str(len(seeds)),
                "--first",
                str(seeds.start),
                "--worker-directory",
                directory,
                "--names",
                *names,
            ]
            threads = {"OMP_NUM_THREADS": "1", "POLARS_MAX_THREADS": "1"}
            child = subprocess.run(
                [sys.executable, *command], env=os.environ | threads, stdout=subprocess.PIPE, text=True
            )
        if not child.stdout:
            raise RuntimeError("the child process failed on the uncorrupted files")
        results = [json.loads(line) for line in child.stdout.splitlines()[1:]]
        if len(results) < len(seeds):
            results.append((FAULT, f"a crash or a hang, with the status {child.returncode}"))
        yield from ((seed, *result) for seed, result in zip(seeds, results, strict=False))
        seeds = seeds[len(results) :]


def print_report(seeds, names):
    """Print the faults and a table of outcome counts, and return the number of faults."""
    counts = Counter()
    for seed, outcome, cause in run_seeds(seeds, names):
        name, mutation, repair, _ = choose_case(seed, names)
        counts[mutation, repair, outcome] += 1
        if outcome == FAULT:
            print(f"seed {seed}, {name}, {mutation}: {cause}")
    print("| Damage | Checksum |", " | ".join(map(str.capitalize, OUTCOMES)), "|\n" + "|---" * 7 + "|")
    for mutation, repair in sorted({key[:2] for key in counts}):
        cells = (f"{counts[mutation, repair, outcome]:,}" for outcome in OUTCOMES)
        print(f"| {mutation} | {'repaired' if repair else 'as it was'} |", " | ".join(cells), "|")
    return sum(count for key, count in counts.items() if key[2] == FAULT)


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python tests/support/corruptions.py", description=__doc__)
    parser.add_argument("count", nargs="?", type=int, default=10_000, help="number of seeds")
    parser.add_argument("--first", type=int, default=0, help="first seed")
    parser.add_argument(
        "--names", nargs="+", default=specimens.list_specimens(), metavar="NAME", help="only these files"
    )
    parser.add_argument("--worker-directory", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.count)
    if options.worker_directory:
        _run_worker(seeds, options.names, options.worker_directory)
    else:
        sys.exit(bool(print_report(seeds, options.names)))
