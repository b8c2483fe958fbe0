"""Renders a document as one HTML file that needs no network and runs no script.

`templates/blocks.html` has a Jinja macro for each kind of block, under the name of its class. All
text is escaped, since names come from the user's data.
"""

from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from evenrank import __version__
from evenrank.data.files import atomic_path
from evenrank.errors import printable
from evenrank.report.document import Document, cell_text, is_numeric, range_text
from evenrank.report.plots import interval_axis, plot_svg


def render_html(document: Document, *, whole_page: bool = True) -> str:
    """The whole page or, for a notebook, a fragment whose styles apply only inside it."""
    environment = Environment(
        loader=PackageLoader("evenrank.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        # A subclass of str is markup that a macro has made, and must stay as it is.
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.globals.update(
        cell_text=cell_text,
        range_text=range_text,
        is_numeric=is_numeric,
        interval_axis=interval_axis,
        plot_svg=plot_svg,
    )
    return environment.get_template("page.html").render(
        document=document,
        blocks=[(type(block).__name__, block) for block in document.blocks("report")],
        whole_page=whole_page,
        version=__version__,
    )


def write_html(document: Document, path: str | Path) -> None:
    """Write the page. If that fails, any file at `path` is left as it was."""
    page = render_html(document)
    with atomic_path(path, private=False) as temporary:
        temporary.write_text(page, encoding="utf-8")
