"""Evaluate a default DBN on MNIST: its samples, and its features for a classifier with few labels."""

from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

from benchmarks import markdown
from benchmarks.energy.data import read_mnist
from netlet import DBN, MLPClassifier, plot

LABEL_COUNT, SAMPLE_COUNT = 1000, 1000


def evaluate_dbn(directory: Path, image_path: str = "dbn_samples.png") -> None:
    """Print the accuracy on DBN features and the class distribution of samples, and save a sample grid."""
    X, y = read_mnist(directory, "train")
    X_test, y_test = read_mnist(directory, "t10k")
    model = DBN(random_state=0).fit(X)
    markdown.print_header(
        f"Logistic regression on {LABEL_COUNT:,} labels: test accuracy", "Pixels", "DBN features"
    )
    pairs = (X[:LABEL_COUNT], X_test), (model.transform(X[:LABEL_COUNT]), model.transform(X_test))
    scores = (LogisticRegression(max_iter=1000).fit(A, y[:LABEL_COUNT]).score(B, y_test) for A, B in pairs)
    markdown.print_row(*(f"{score:.1%}" for score in scores))

    samples = model.sample(SAMPLE_COUNT, means=True)
    plot.images(samples[:100], columns=20).figure.savefig(image_path, bbox_inches="tight")
    classifier = MLPClassifier((200,), random_state=0)
    for _ in range(5):
        classifier.partial_fit(X, y, classes=np.arange(10))
    markdown.print_header(
        "Class distribution predicted by an MLP", "Images", "Probability > 90%", *"0123456789"
    )
    for name, images in {"Test set": X_test, "Samples": samples}.items():
        P = classifier.predict_proba(images)
        class_fractions = np.bincount(P.argmax(axis=1), minlength=10) / len(P)
        markdown.print_row(
            name, *(f"{fraction:.0%}" for fraction in (np.mean(P.max(axis=1) > 0.9), *class_fractions))
        )
