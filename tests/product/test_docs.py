"""The manual's examples run, its links lead somewhere, and its command reference is current.

To rewrite docs/commands.md, run this file: python tests/product/test_docs.py
"""

import contextlib
import io
import re
import shlex
import shutil
from pathlib import Path

import pytest
import typer

from evenrank.cli.app import app
from evenrank.cli.main import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^```(python|sh|toml)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def printed_by(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.suppress(SystemExit):
        main(list(arguments))
    return text.getvalue()


def helps():
    """Each command's name and help, groups included."""
    printed_by("--help")  # Registers the commands.
    pending = [((), typer.main.get_command(app))]
    while pending:
        path, command = pending.pop()
        children = getattr(command, "commands", {})
        pending += [((*path, name), child) for name, child in reversed(children.items())]
        yield " ".join(["evenrank", *path]), printed_by(*path, "--help")


def command_reference():
    sections = [f"## {name}\n\n```text\n{text}```\n" for name, text in helps()]
    lead = "# Commands\n\nWhat `--help` prints. `python -m evenrank` is the same as `evenrank`.\n"
    return "\n".join([lead, *sections])


def test_every_help_has_an_example():
    assert all("Example: evenrank " in text for _, text in helps())


def test_the_command_reference_is_current():
    # Help wraps to the terminal's width, and may break a line at a hyphen.
    written, current = (ROOT / "docs/commands.md").read_text(), command_reference()
    assert "".join(written.split()) == "".join(current.split())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (name or page.name)
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings}


@pytest.fixture(scope="module")
def demo_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    printed_by("demo", "-o", str(folder))
    return folder


@pytest.mark.parametrize(
    "page", [page for page in PAGES if FENCE.search(page.read_text())], ids=lambda page: page.name
)
def test_examples_run(page, demo_folder, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(demo_folder, tmp_path / "evenrank-demo"))
    names = {}
    for language, code in FENCE.findall(page.read_text()):
        if language == "toml":  # Its first line is a comment with the file's name.
            Path(code.splitlines()[0].removeprefix("# ")).write_text(code)
            continue
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            if words := shlex.split(line, comments=True):
                assert words[0] == "evenrank", line
                result = cli(*words[1:])
                assert result.status == (3 if "exits 3" in line else 0), f"{line}\n{result.err}"


if __name__ == "__main__":
    (ROOT / "docs/commands.md").write_text(command_reference())
