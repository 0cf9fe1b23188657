"""Time each model type in a new process, first with an empty kernel cache and then with a warm one."""

import os
import subprocess
import sys
from tempfile import TemporaryDirectory

from benchmarks import markdown
from benchmarks.command import Command
from benchmarks.timing import time_call

SETUP_CODE = """
import numpy as np
import netlet as n
X = (np.random.default_rng(0).random((200, 36)) < 0.5).astype("float32")
y = X[:, 0].astype(int)
dense = n.Network([n.Dense(100, "relu"), n.Dense(2, "softmax")], 36, "cross_entropy")
"""
SCRIPTS = {
    "demo": "from netlet.cli import main; main(['demo'])",
    "Network": "dense.fit(X, y).predict(X)",
    "online": "dense.fit(X, y, optimizer=n.SGD(0.1), batch_size=1).predict(X)",
    "MLPClassifier": "n.MLPClassifier(max_iter=5).fit(X, y).predict(X)",
    "ConvClassifier": "n.ConvClassifier(epochs=1).fit(images := X.reshape(-1, 6, 6), y).predict(images)",
    "Autoencoder": "n.Autoencoder(max_iter=5).fit(X).transform(X)",
    "BernoulliRBM": "n.BernoulliRBM(8).fit(X).sample(5)",
    "Hopfield": "n.Hopfield().fit(X[:3]).recall(X)",
    "Perceptron": "n.Perceptron().fit(X, y).predict(X)",
}


def _run_script(code: str, cache_directory: str) -> None:
    """Run `code` in a new Python process that caches its kernels in `cache_directory`."""
    environment = os.environ | {"NETLET_CACHE_DIR": cache_directory}
    process = subprocess.run([sys.executable, "-c", SETUP_CODE + code], env=environment, capture_output=True)
    if process.returncode:
        raise RuntimeError(f"{code} failed:\n{process.stderr.decode(errors='replace')}")


def main(command: Command) -> None:
    names = command.add_only(SCRIPTS).parse_arguments().only
    markdown.print_header("Process wall time: seconds", "Script", "Empty cache", "Warm cache")
    for name in names:
        with TemporaryDirectory() as cache_directory:
            markdown.print_row(
                name, *(time_call(_run_script, SCRIPTS[name], cache_directory) for _ in range(2))
            )
