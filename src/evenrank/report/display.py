"""The manners of a result that shows itself."""

import io
from pathlib import Path

from evenrank.report.document import Document


class Displayed:
    """Text at a prompt, HTML in a notebook, and a report on request, all from one document."""

    def _document(self) -> Document:
        raise NotImplementedError

    def save_report(self, path: str | Path) -> None:
        """Write the HTML report."""
        from evenrank.report.html import write_html

        write_html(self._document(), path)

    def _repr_html_(self) -> str:
        from evenrank.report.html import render_html

        return render_html(self._document(), whole_page=False)

    def __repr__(self) -> str:
        from evenrank.report.terminal import print_document

        print_document(self._document(), text := io.StringIO())
        return text.getvalue().rstrip()
