"""Run one of netlet's benchmarks, which prints Markdown tables. `NAME --help` gives its options."""

import argparse
from importlib import import_module

from benchmarks.command import Command

# Each name is a module with a `main(command)` function, or a package whose `main.py` has one.
BENCHMARKS = {
    "surface": "every public call, against the fastest reference library",
    "training": "`Network.fit` on any dense shape, by mini-batches or online",
    "optimizers": "the time that SOAP and Muon take to reach the error of JAX with Adam",
    "calls": "many short calls of `fit`",
    "prediction": "`Network.predict` against ONNX Runtime",
    "sharing": "concurrent fits that share the cores",
    "startup": "start-up time of commands in new processes",
    "compilation": "the first use of each model type, with an empty kernel cache",
    "mlp": "the MLP estimators against scikit-learn's, on real tables",
    "convolution": "convolutional networks, in training and prediction",
    "images": "`ConvClassifier`'s test error on MNIST-format datasets",
    "autoencoders": "the results of autoencoders and of pretraining, and their speed",
    "energy": "the results of the energy models, and their speed",
    "textbook": "the two textbook networks",
    "tables": "the table estimators' errors on real tables",
    "ablation": "the default table model, with one component removed at a time",
    "robustness": "the table estimators on noisy, small and large tables",
    "reading": "reading and encoding CSV files",
    "scaling": "streaming and clusters",
    "report": "the report's cost, and whether it identifies the informative features",
    "deployment": "exported table models, and single-row latency",
}


def main(arguments: list[str] | None = None) -> None:
    """Parse `arguments` (default: `sys.argv`) and run the selected benchmark."""
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog="\n".join(f"{name:14}{summary}" for name, summary in BENCHMARKS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("name", choices=BENCHMARKS, metavar="NAME")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, metavar="...")
    options = parser.parse_args(arguments)
    # Import on demand, so that a benchmark requires only the libraries that it uses.
    module = import_module(f"benchmarks.{options.name}")
    if hasattr(module, "__path__"):
        module = import_module(f"{module.__name__}.main")
    module.main(Command(f"{parser.prog} {options.name}", module.__doc__, options.arguments))


if __name__ == "__main__":
    main()
