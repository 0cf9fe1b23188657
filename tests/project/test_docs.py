"""Test that the documentation's examples run, that its links resolve, and that the API page is current."""

import inspect
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import click
import matplotlib
import pytest

import netlet
from netlet import cli
from netlet.cli.main import command_group

ROOT, PACKAGE = Path(__file__).parents[2], Path(netlet.__file__).parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
EXTENDING_PAGE = ROOT / "docs" / "development" / "extending.md"
SKIP_MARKER = re.compile(r"# .+ \(not run by the tests\)\n")
NETWORK_COMMAND_PATTERN = re.compile(
    r"^[^#\n]*\b(make|pip|pipx|uv|git|curl|wget|ssh|conda|apt-get)\s", re.MULTILINE
)


def find_code_blocks(page):
    """Return the (language, code) of each fenced code block in `page`."""
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def find_examples(page):
    """Return the Python and shell blocks of `page` that are not marked as skipped."""
    return [
        block
        for block in find_code_blocks(page)
        if block[0] in ("python", "sh") and not SKIP_MARKER.match(block[1])
    ]


def run_shell_example(script):
    """Run a shell example. Plain netlet commands run in this process, which saves a second per command."""
    assert not NETWORK_COMMAND_PATTERN.search(script), "start this block with: # Why (not run by the tests)"
    commands = [
        arguments
        for line in script.replace("\\\n", "").splitlines()
        if (arguments := shlex.split(line, True))
    ]
    if re.search(r"[|<>$&*;]", script) or any(arguments[0] != "netlet" for arguments in commands):
        if not (bash := shutil.which("bash")):
            pytest.skip("this example requires bash")
        prelude = f'python() {{ {shlex.quote(sys.executable)} "$@"; }}; netlet() {{ python -m netlet "$@"; }}'
        subprocess.run([bash, "-euo", "pipefail", "-c", f"{prelude}\n{script}"], check=True)
        return
    for arguments in commands:
        with pytest.raises(SystemExit) as exit_info:
            cli.main(arguments[1:])
        assert exit_info.value.code == 0, arguments


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "page",
    [item for item in PAGES if find_examples(item) and item != EXTENDING_PAGE],
    ids=lambda item: item.name,
)
def test_examples_run(page, tmp_path, monkeypatch, request):
    for directory in tmp_path, tmp_path / "src" / "netlet" / "data":  # the second is the path in a clone
        directory.mkdir(parents=True, exist_ok=True)
        shutil.copy(PACKAGE / "data" / "penguins.csv", directory)
    monkeypatch.chdir(tmp_path)
    matplotlib.use("Agg")
    namespace = {"__name__": "__main__"}
    for language, example in find_examples(page):
        if "import onnxruntime" in example:
            request.getfixturevalue("onnxruntime")
        if language == "sh":
            run_shell_example(example)
        else:
            exec(compile(example, page.name, "exec"), namespace)


@pytest.mark.usefixtures("onnxruntime")
def test_extension_examples_run_as_user_script(tmp_path):
    """A subprocess isolates the registered names from the other tests."""
    (tmp_path / "extension.py").write_text(
        "\n".join(code for _, code in find_examples(EXTENDING_PAGE)), "utf-8"
    )
    subprocess.run([sys.executable, "extension.py"], cwd=tmp_path, check=True)
    assert (tmp_path / "prelu.onnx").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_code_blocks_use_known_languages(page):
    assert {language for language, _ in find_code_blocks(page)} <= {"python", "sh", "text", "json", "toml"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings]


def test_readme_links_to_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"]({page.relative_to(ROOT).as_posix()})" not in readme] == []


def test_documentation_mentions_every_command_and_option():
    documentation = " ".join(page.read_text("utf-8") for page in PAGES[2:])
    for name, command in command_group.commands.items():
        flags = [
            max(item.opts, key=len)
            for item in command.get_params(click.Context(command))
            if item.opts[0][0] == "-"
        ]
        assert [
            term for term in (f"netlet {name}", *flags) if not re.search(rf"{term}\b", documentation)
        ] == []


def test_architecture_page_matches_import_linter_layers():
    contract, *_ = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["importlinter"][
        "contracts"
    ]
    enforced_layers = [re.findall(r"\w+", layer) for layer in contract["layers"][1:]]
    table = (ROOT / "docs" / "development" / "architecture.md").read_text("utf-8").split("\n\n")[2]
    documented_layers = [re.findall(r"`(\w+)", row.split("|")[1]) for row in table.splitlines()[2:-1]]
    assert documented_layers == enforced_layers[: len(documented_layers)]
    assert documented_layers[-1] == ["kernels", "store"]


def test_api_page_matches_generated_text():
    api = runpy.run_path(str(ROOT / "docs" / "api.py"))
    page = api["format_page"]()
    assert page == api["PAGE"].read_text("utf-8"), "run: python docs/api.py"
    assert set(re.findall("^### (.*)", page, re.MULTILINE)) >= set(netlet.__all__)
    assert "|  |" not in page, "a public member has no docstring"
    assert all(inspect.getdoc(value) for value in api["get_public_objects"]().values())
