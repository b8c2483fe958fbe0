"""The command tree, on which each command's module registers itself."""

from pathlib import Path
from typing import Any

import typer
from typer.core import TyperCommand

TARGET_MISSED = 3
_OUTPUTS = ("output", "report", "save")


class _Command(TyperCommand):
    """Before any work, refuses an output that cannot be written or would replace another file."""

    def invoke(self, ctx: Any) -> Any:
        from evenrank.data.files import check_writable

        paths = {name: value for name, value in ctx.params.items() if isinstance(value, Path)}
        for name in _OUTPUTS:
            check_writable(paths.pop(name, None), paths.values())
        return super().invoke(ctx)


class _Group(typer.Typer):
    def command(self, *arguments: Any, **settings: Any) -> Any:
        return super().command(*arguments, cls=_Command, **settings)


def _group(summary: str, example: str) -> typer.Typer:
    # Plain help: drawing it with Rich would double the time that it takes.
    return _Group(
        help=summary,
        epilog=f"Example: {example}",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )


app = _group("Fair recommendation and ranking: audit, train, re-rank and serve.", "evenrank demo")
train = _group(
    "Train a model and save it.",
    "evenrank train recommender ratings.csv --user-group gender -o model",
)
evaluate = _group(
    "Compare a model with its baselines on held-out data.",
    "evenrank evaluate ranker applicants.csv --group gender --constraint cross_group",
)
reproduce = _group("Run a paper's experiment again.", "evenrank reproduce pairwise-fairness")

app.add_typer(train, name="train")
app.add_typer(evaluate, name="evaluate")
app.add_typer(reproduce, name="reproduce")
