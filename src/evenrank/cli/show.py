"""The one way for a command to present its result."""

import json
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from evenrank.cli.options import option
from evenrank.errors import printable
from evenrank.report.document import Document
from evenrank.report.plain import plain_dict


@dataclass
class OutputFlags:
    """The options that choose how a result is shown."""

    as_json: Annotated[bool, option("Print the result as JSON.", None, "--json")] = False
    report: Annotated[Path | None, option("Write an HTML report.", "FILE")] = None

    def show(
        self, document: Document, data: Mapping[str, object], *, to_stderr: bool = False
    ) -> None:
        """Print the `document`, or with --json the `data`, and write any report.

        `to_stderr` is for a command whose table has taken standard output.
        """
        if self.report is not None:
            from evenrank.report.html import write_html

            write_html(document, self.report)
        stream = sys.stderr if to_stderr else sys.stdout
        if self.as_json:
            print(json.dumps(plain_dict(data), indent=2, allow_nan=False), file=stream)
        else:
            from evenrank.report.terminal import print_document

            print_document(document, stream)
        if self.report is not None:
            tell(f"Report written to {self.report}")


def tell(line: str) -> None:
    """Say what a command did, apart from its result."""
    print(printable(line, keep=""), file=sys.stderr)
