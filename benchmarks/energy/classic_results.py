"""Reproduce the classic results for the Hopfield network and the Boltzmann machine."""

from pathlib import Path

import numpy as np
from scipy.linalg import block_diag

from benchmarks import markdown
from benchmarks.energy.data import flip_bits, make_patterns
from netlet import BoltzmannMachine, Hopfield

UNIT_COUNT = 500
RULES = "hebb", "storkey", "projection"
LOADS = 0.1, 0.12, 0.14, 0.16, 0.18, 0.2, 0.3, 0.5
SEEDS = range(10)
PARITY = np.array([[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]])


def make_correlated_patterns(pattern_count: int, seed: int = 0) -> np.ndarray:
    """Return correlated patterns: copies of one random pattern with 20% of the elements inverted."""
    return flip_bits(make_patterns(1, UNIT_COUNT, seed).repeat(pattern_count, axis=0), 0.2, seed + 100)


def measure_overlap(rule: str, pattern_count: int, seed: int = 0) -> float:
    """Return the overlap between stored patterns and their recalled states: 1 if stable, 0 if unrelated."""
    P = make_patterns(pattern_count, UNIT_COUNT, seed)
    return 2 * np.mean(Hopfield(rule, random_state=seed).fit(P).recall(P) == P) - 1


def measure_capacity(
    rule: str,
    seed: int = 0,
    generate_patterns=lambda pattern_count, seed: make_patterns(pattern_count, UNIT_COUNT, seed),
) -> int:
    """Return the maximum number of patterns that are all fixed points, found by bisection."""
    P = generate_patterns(UNIT_COUNT - 1, seed)
    stable_count = 1
    unstable_count = UNIT_COUNT
    while unstable_count - stable_count > 1:
        subset = P[: (stable_count + unstable_count) // 2]
        is_stable = (Hopfield(rule).fit(subset).recall(subset, max_sweeps=1) == subset).all()
        stable_count, unstable_count = (
            (len(subset), unstable_count) if is_stable else (stable_count, len(subset))
        )
    return stable_count


def evaluate_hopfield(directory: Path) -> None:
    """Print the overlap and the capacity of each learning rule."""
    title = f"Hopfield, {UNIT_COUNT} units, mean of five seeds"
    markdown.print_header(f"{title}: overlap after recall, by patterns per unit", "Rule", *map(str, LOADS))
    for rule in RULES:
        means = (
            np.mean([measure_overlap(rule, round(load * UNIT_COUNT), seed) for seed in range(5)])
            for load in LOADS
        )
        markdown.print_row(rule, *(f"{mean:.3f}" for mean in means))
    markdown.print_header(f"{title}: patterns stored without error", "Rule", "Random", "Correlated")
    for rule in RULES:
        counts = [
            [measure_capacity(rule, seed), measure_capacity(rule, seed, make_correlated_patterns)]
            for seed in range(5)
        ]
        markdown.print_row(rule, *(f"{mean:.0f}" for mean in np.mean(counts, axis=0)))


def can_learn_encoder(seed: int) -> bool:
    """Return whether a Boltzmann machine learns the 4-2-4 encoder of Ackley, Hinton and Sejnowski.

    Two groups of four visible units are connected only through two hidden units. With either group clamped to
    any pattern, more than 90% of the samples must reproduce it in the other group.
    """
    connections = block_diag(np.ones((4, 4)), np.ones((4, 4)), np.zeros((2, 2)))
    connections[:8, 8:] = connections[8:, :8] = 1
    X = np.tile(np.eye(4), 2)
    machine = BoltzmannMachine(2, connections=connections, random_state=seed).fit(X)
    return all(
        (machine.sample(200, given=np.where(np.arange(8) // 4 == clamped_group, x, np.nan)) == x)
        .all(axis=1)
        .mean()
        > 0.9
        for x in X
        for clamped_group in (0, 1)
    )


def evaluate_boltzmann(directory: Path) -> None:
    """Print the results of the 4-2-4 encoder and of 3-bit parity."""
    markdown.print_header("The 4-2-4 encoder", "Seeds", "Solved")
    markdown.print_row(str(len(SEEDS)), str(sum(map(can_learn_encoder, SEEDS))))
    markdown.print_header(
        "3-bit parity: total probability of the four patterns", "Hidden units", "Min", "Max"
    )
    for hidden_count in 0, 1, 4:
        machines = (BoltzmannMachine(hidden_count, random_state=seed).fit(PARITY) for seed in SEEDS)
        probabilities = [np.exp(machine.log_likelihood(PARITY)).sum() for machine in machines]
        markdown.print_row(str(hidden_count), f"{min(probabilities):.1%}", f"{max(probabilities):.1%}")
