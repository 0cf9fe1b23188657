"""Install netlet as users do, into new environments outside the checkout, and use it there.

The wheel and the sdist are built from the working tree; the git URL gives the last commit.
"""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

from uv import find_uv_bin

ROOT = Path(__file__).resolve().parents[1]
UV = find_uv_bin()
FORMS = ("wheel", "sdist", "git")
COMMANDS = (
    "demo",
    "train penguins.csv --target species --out model.netlet --report report.html",
    "predict model.netlet penguins.csv --out predictions.csv",
    "evaluate model.netlet penguins.csv",
    "export model.netlet --out model.onnx",
)
TUNE = "tune penguins.csv --target species --out tuned.netlet --trials 2"


def run_command(*command: str | Path, status: int = 0, directory: Path = ROOT) -> str:
    result = subprocess.run(command, cwd=directory, capture_output=True, text=True, errors="replace")
    if result.returncode != status:
        sys.exit(
            f"{' '.join(map(str, command))} ended with {result.returncode}:\n{result.stdout}{result.stderr}"
        )
    return result.stdout + result.stderr


def build_distributions(directory: Path) -> dict[str, str]:
    """Return the install argument of each form, after checking that they hold exactly the tracked files."""
    run_command(UV, "build", "--out-dir", directory)  # the wheel is built from the sdist
    (wheel,), (sdist,) = directory.glob("*.whl"), directory.glob("*.tar.gz")
    tracked = set(run_command("git", "ls-files").splitlines())
    with zipfile.ZipFile(wheel) as zipped, tarfile.open(sdist) as tarred:
        packaged = {f"src/{name}" for name in zipped.namelist() if ".dist-info/" not in name}
        sources = {name.partition("/")[2] for name in tarred.getnames()} - {"PKG-INFO"}
    if differences := (packaged ^ {name for name in tracked if name.startswith("src/")}) | (
        sources ^ tracked
    ):
        sys.exit(f"the wheel or the sdist differs from the tracked files in {sorted(differences)}")
    print(f"the wheel has {len(packaged)} files, and the sdist {len(sources)}")
    return {"wheel": str(wheel), "sdist": str(sdist), "git": f"git+{ROOT.as_uri()}"}


def install_package(directory: Path, python: str, *arguments: str | Path) -> Path:
    """Install into a new environment, and return its script directory."""
    run_command(UV, "venv", "--no-project", "--python", python, directory / "env")
    run_command(UV, "pip", "install", "--python", directory / "env", *arguments)
    return directory / "env" / ("Scripts" if os.name == "nt" else "bin")


def run_commands(script_directory: Path, directory: Path) -> None:
    shutil.copy(ROOT / "src" / "netlet" / "data" / "penguins.csv", directory)
    for command in COMMANDS:
        run_command(script_directory / "netlet", *command.split(), directory=directory)


def install_missing_extra(script_directory: Path, directory: Path) -> None:
    """Install the `tune` extra with the command that netlet prints."""
    advice = run_command(script_directory / "netlet", *TUNE.split(), status=2, directory=directory).partition(
        "Run: uv "
    )[2]
    run_command(UV, *shlex.split(advice.replace(os.sep, "/")))
    run_command(script_directory / "netlet", *TUNE.split(), directory=directory)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default=sys.executable, help="a path, or a version that uv can find")
    parser.add_argument("--lowest", action="store_true", help="at the lowest declared versions")
    parser.add_argument("--tests", action="store_true", help="also run the tests on the installed wheel")
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=FORMS, help="by default, all")
    options = parser.parse_args()
    # Named on the command line, the dependencies count as direct ones.
    versions = ["--resolution", "lowest-direct", "-r", ROOT / "pyproject.toml"] if options.lowest else []
    with TemporaryDirectory() as name:
        os.environ.pop("PYTHONPATH", None)
        os.environ["NETLET_CACHE_DIR"] = str(Path(name, "cache"))
        sources = build_distributions(Path(name, "dist"))
        for form in options.forms:
            source = sources[form]
            script_directory = install_package(
                directory := Path(name, form), options.python, *versions, source
            )
            run_commands(script_directory, directory)
            print(f"{form}: works on {run_command(script_directory / 'python', '--version').strip()}")
            if form == "wheel":
                install_missing_extra(script_directory, directory)
                print("a missing extra: its command works")
            if form == "wheel" and options.tests:
                extra = ["--reinstall", "-r", "pyproject.toml", "--extra", "dev", *versions[:2], source]
                run_command(UV, "pip", "install", "--python", script_directory / "python", *extra)
                print(
                    run_command(script_directory / "pytest", "-q", "--numprocesses", "auto").splitlines()[-1]
                )


if __name__ == "__main__":
    main()
