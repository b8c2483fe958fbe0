"""The command tree, on which each command's module registers itself."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup
from typer.exceptions import TyperException

from evenrank.errors import printable

# Exit statuses.
TARGET_MISSED = 3
INCONCLUSIVE = 4


@contextmanager
def _printable_usage_errors() -> Iterator[None]:
    """Make the message of any usage error safe to print.

    It quotes the arguments, and Typer lets such characters as a bidi override through.
    """
    try:
        yield
    except TyperException as error:
        error.message = printable(error.message)
        raise


class _PrintableErrorsGroup(TyperGroup):
    """A group of commands whose usage errors are safe to print."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        with _printable_usage_errors():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        with _printable_usage_errors():
            return super().invoke(ctx)


class _Command(TyperCommand):
    """A command that checks its flags and output paths before it does any work."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        # The last of a repeated flag wins, which would drop a filter unseen.
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        if [flag.name for flag in given].count("where") > 1:
            ctx.fail("--where is given more than once; join the conditions with AND")
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        from evenrank.cli.outputs import check_outputs

        check_outputs({name: path for name, path in ctx.params.items() if isinstance(path, Path)})
        return super().invoke(ctx)


class _DataclassTyper(typer.Typer):
    """A Typer whose commands may take dataclasses of options."""

    def command(self, *arguments: Any, **settings: Any) -> Any:
        register = super().command(*arguments, cls=_Command, **settings)

        def registered(function: Callable[..., None]) -> Callable[..., None]:
            register(_with_fields_as_options(function))
            return function

        return registered


def _with_fields_as_options(function: Callable[..., None]) -> Callable[..., None]:
    """A command as Typer gets it, with each dataclass parameter replaced by its fields.

    Options that commands share are declared once, as the fields of a dataclass. Typer sees them one
    by one, and the command gets them back as one object.
    """
    shared: dict[str, type] = {}
    options: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(function).parameters.items():
        if isinstance(kind := parameter.annotation, type) and is_dataclass(kind):
            shared[name] = kind
            options += inspect.signature(kind).parameters.values()
        else:
            options.append(parameter)
    # Only keyword-only parameters may be required after one that has a default.
    options = [option.replace(kind=option.KEYWORD_ONLY) for option in options]

    def command(**given: object) -> None:
        for name, kind in shared.items():
            given[name] = kind(**{field.name: given.pop(field.name) for field in fields(kind)})
        function(**given)

    command.__name__, command.__doc__ = function.__name__, function.__doc__
    command.__signature__ = inspect.Signature(options)  # type: ignore[attr-defined]
    command.__annotations__ = {option.name: option.annotation for option in options}
    return command


def _group(summary: str, example: str) -> typer.Typer:
    # Plain help: drawing it with Rich would double the time that it takes.
    return _DataclassTyper(
        cls=_PrintableErrorsGroup,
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
