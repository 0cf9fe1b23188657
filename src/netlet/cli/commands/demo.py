"""`netlet demo`."""

import click

from netlet.cli.console import exit_if_interrupted, print_message
from netlet.cli.demo_data import PENGUINS_PATH
from netlet.cli.output_paths import check_figure_path, save_figure
from netlet.cli.rendering import print_training_result
from netlet.workflows.options import TrainOptions

DEMO_NAMES = ("penguins", "clusters", "sine", "xor", "hopfield", "digits")  # `demo_cases.run_NAME_demo`


@click.command()
@click.argument("name", type=click.Choice(DEMO_NAMES), required=False)
@click.option(
    "--out", "output_path", metavar="FILE.png", help="The figure to write.  [default: netlet-NAME.png]"
)
def demo(name: str | None, output_path: str | None) -> None:
    """Run an example on a bundled dataset.

    Without a name, it trains on the Palmer penguins of Horst, Hill and Gorman (CC0), prints a held-out score,
    and writes no file. A named demo also saves a figure.
    """
    output_path = output_path or (name and f"netlet-{name}.png")
    if output_path:
        check_figure_path(output_path)
    if name in (None, "penguins"):
        from netlet.workflows.train import train_model

        print_message("Palmer penguins (Horst, Hill and Gorman; CC0). To save the model, run:")
        print_message(f"  netlet train {PENGUINS_PATH} --target species --out penguins.netlet")
        result = train_model(str(PENGUINS_PATH), None, TrainOptions(target="species"))
        print_training_result(result)
        exit_if_interrupted(result.stop_reason)
    if output_path:
        from netlet.cli import demo_cases

        with save_figure(output_path) as figure:
            getattr(demo_cases, f"run_{name or 'penguins'}_demo")(figure)
