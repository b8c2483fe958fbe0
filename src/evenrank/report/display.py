"""The base class of the results that show themselves at a prompt and in a notebook."""

import io
from pathlib import Path

from evenrank.report.document import Document


class Displayed:
    """Gives a result its text, its HTML and `save_report`, all from its one `_document`."""

    def _document(self) -> Document:
        raise NotImplementedError

    def save_report(self, path: str | Path) -> None:
        """Write the HTML report: one file, with no script and no outside request.

        Args:
            path: The file to write. One that is there is replaced.

        Example:
            >>> import polars as pl
            >>> from evenrank import audit
            >>> table = pl.DataFrame({"sex": ["f", "m"] * 2, "hired": [1, 1, 0, 1]})
            >>> audit(table, group="sex", selected="hired").save_report("report.html")
        """
        from evenrank.report.html import write_html

        write_html(self._document(), path)

    def _repr_html_(self) -> str:
        from evenrank.report.html import render_html

        return render_html(self._document(), whole_page=False)

    def __repr__(self) -> str:
        from evenrank.report.terminal import print_document

        text = io.StringIO()
        print_document(self._document(), text)
        return text.getvalue().rstrip()
