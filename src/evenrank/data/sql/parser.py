"""Has sqlglot parse an expression, with every name marked as a plain one.

Left to itself, sqlglot takes columns such as `values` for keywords, and rewrites the calls of
functions that it knows. Both change between its releases, and a saved expression must not.
"""

import re
from itertools import pairwise

from sqlglot import Dialect, exp
from sqlglot.errors import ParseError, TokenError
from sqlglot.tokens import Token, TokenType

from evenrank.data.sql.tree import KEYWORDS, TIME_PARTS
from evenrank.errors import InputError
from evenrank.limits import MAX_SQL_NESTING, check_limit

# Stands before a function's name, so that sqlglot leaves its arguments as they were typed.
CALL = "call:"
_DIALECT = Dialect.get_or_raise("duckdb")
# Without this start, a first word such as `show` is a command that swallows the rest.
_START = "SELECT "
_OPERANDS = TokenType.IDENTIFIER, TokenType.STRING, TokenType.NUMBER
_SIGNS = {*"(),.+-*/%~=<>", "::", "//", "||", "==", "<>", "!=", "<=", ">="}
# What to write for the ways of Python and of other dialects.
_INSTEAD = {
    **dict.fromkeys(["&", "&&"], "Write AND"),
    **dict.fromkeys(["^", "**"], "Write POWER(a, b)"),
    **{"|": "Write OR", "!": "Write NOT", "!~": "Write NOT a ~ 'b'", "[": "Write IN (a, b)"},
}
_NESTING = {TokenType.L_PAREN: 1, TokenType.CASE: 1, TokenType.R_PAREN: -1, TokenType.END: -1}
_QUOTES = "Text goes in 'single quotes', and a name with spaces or signs in \"double quotes\""


def parsed(sql: str) -> exp.Condition:
    """sqlglot's tree of one expression, or an InputError."""
    text = _START + sql
    try:
        tokens = _DIALECT.tokenize(text)
    except TokenError:
        raise InputError(f"a quote or a comment is never closed. {_QUOTES}") from None
    _mark_names(tokens, text)
    _check(tokens, text)
    try:
        trees = _DIALECT.parser().parse_into(exp.Condition, tokens[1:], text)
    except ParseError as error:
        if isinstance(error.__cause__, RecursionError):
            raise error.__cause__ from None
        place = error.errors[0]
        read = f"{place['start_context']}{place['highlight']}".removeprefix(_START)
        raise InputError(f"the SQL goes wrong at the end of {read[-60:]!r}. {_QUOTES}") from None
    if len(trees) != 1 or not isinstance(trees[0], exp.Condition):
        raise InputError(f"{sql[:60]!r} is no expression")
    return trees[0]


def _mark_names(tokens: list[Token], text: str) -> None:
    """Make each word a column or a function, unless it is a keyword, a type or a part of a date."""
    following = [*(token.token_type for token in tokens[2:]), None]
    for (before, token), after in zip(pairwise(tokens), following, strict=False):
        typed = text[token.start : token.end + 1]
        word = typed.upper()
        if word in ("SELECT", "OVER", ";"):
            raise InputError(f"an expression reads one row at a time, so it has no {typed!r}")
        if token.token_type in _OPERANDS or word in KEYWORDS or word in _SIGNS:
            continue
        if not re.fullmatch(r"[\w\s]+", typed):
            raise InputError(f"an expression has no {typed[:60]!r}. {_INSTEAD.get(typed, _QUOTES)}")
        if word == "INTERVAL" and after in (TokenType.STRING, TokenType.NUMBER):
            raise InputError("an expression has no INTERVAL. Add a number of days, as in day - 5")
        is_part = (before.token_type, after) == (TokenType.L_PAREN, TokenType.FROM)
        if is_part and word not in TIME_PARTS:
            raise InputError(f"before FROM, EXTRACT needs one of {', '.join(TIME_PARTS)}")
        if after == TokenType.L_PAREN:
            if word not in ("CAST", "TRY_CAST", "EXTRACT"):
                token.token_type, token.text = TokenType.VAR, CALL + word
        elif not (
            before.token_type in (TokenType.ALIAS, TokenType.DCOLON)
            or is_part
            or (word in ("DATE", "TIMESTAMP") and after == TokenType.STRING)
        ):
            token.token_type, token.text = TokenType.IDENTIFIER, typed


def _check(tokens: list[Token], text: str) -> None:
    """Refuse what would exhaust the stack, and what sqlglot reads as an alias or as one text."""
    nesting = 0
    for before, token in pairwise(tokens):
        nesting += _NESTING.get(token.token_type, 0)
        check_limit("levels of brackets and CASE in an expression", nesting, MAX_SQL_NESTING)
        if before.token_type in _OPERANDS and token.token_type in _OPERANDS:
            raise _gap_error(text[before.start :], token.end + 1 - before.start)


def _gap_error(rest: str, length: int) -> InputError:
    """For two operands that are the first `length` characters of `rest`, with nothing between."""
    words = re.match(rf"(?i)\w+(?: +(?!(?:{'|'.join(KEYWORDS)})\b)\w+)*", rest)
    if not words or words.end() < length:
        return InputError(f"an operator or a comma is missing within {rest[:length][:60]}")
    name = words[0][:60]
    return InputError(f"write \"{name}\" if that is a column's name, or '{name}' if it is text")
