"""The CEL expressions of a policy file.

The library parses an expression, but has no type checker, so a misspelt name would come to light only when a call
is denied for it. An `Expression` therefore looks for the mistakes that its text alone can show, as it is made.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from .._core.data.excerpts import quoted, shortened
from .._core.data.values import Json

VARIABLES = ("arguments", "metadata", "tool", "agent", "owner")
#: In characters. The library recurses once for each operator, on the machine's own stack.
MAX_LENGTH = 2_000
#: The library's `map` and `filter` take a time that grows with the square of a list's length.
MAX_MAPPED = 1_000

_TYPES = {"bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint"}
_STANDARD_FUNCTIONS = re.compile(
    "size|startsWith|endsWith|matches|string|bytes|double|u?int|dyn|type|duration|timestamp"
    "|get(FullYear|Month|Date|DayOf(Year|Month|Week)|Hours|Minutes|Seconds|Milliseconds)"
)
_STRING_OR_COMMENT = re.compile(
    r"""(?s)\b[bB]?[rR]("{3}|'{3}|"|').*?\1|("{3}|'{3}|"|')(?:\\.|[^\\])*?\2|//[^\n]*"""
)
_MACRO = re.compile(r"\.\s*(all|exists|exists_one|existsOne|map|filter)\s*\(\s*(\w+)")
_FIELD, _WHOLE = r"\b(?:arguments|metadata)(?:\.\w+)+(?![\w.(\[])", r"(?<![\w.])(\d+)(?![\w.])"
_MIXED_ARITHMETIC = re.compile(rf"{_FIELD}\s*[-+*/%]\s*{_WHOLE}|{_WHOLE}\s*[-+*/%]\s*{_FIELD}")


class EvaluationFailed(Exception):
    """An expression has no value for this call. The message quotes no value, so a model may be shown it."""


class Expression:
    """Raises `ValueError` for text that could never be evaluated, and `ImportError` without the extra."""

    def __init__(self, source: str) -> None:
        try:
            import cel
            from cel.stdlib import STDLIB_FUNCTIONS
        except ImportError:
            raise ImportError(
                "conditions in a policy file need an extra: pip install 'trio-actors[policy]'"
            ) from None
        if len(source) > MAX_LENGTH:
            raise ValueError(f"it has {len(source):,} characters, and may have {MAX_LENGTH:,}")
        try:
            self._program = cel.compile(source)
        except ValueError as error:
            raise ValueError(_syntax_problem(source, str(error))) from None
        code = _STRING_OR_COMMENT.sub('""', source)
        macros = _MACRO.findall(code)
        self.source = source
        self._maps = any(macro in ("map", "filter") for macro, _ in macros)
        self._keys = {name: _keys_read(name, code) for name in self._program.variables() if name in VARIABLES}
        # Operators are listed among the functions, under names such as `_>_`.
        called = [name for name in self._program.functions() if name.isidentifier()]
        self._functions = {name: STDLIB_FUNCTIONS[name] for name in called if name in STDLIB_FUNCTIONS}
        for name in self._program.variables():
            if name not in (*VARIABLES, *_TYPES, *(bound for _, bound in macros)):
                raise ValueError(
                    f"there is no variable {name!r}: there are {', '.join(VARIABLES)}. "
                    f"An argument is written arguments.{name}, and text in quotes"
                )
        for name in called:
            if name not in self._functions and not _STANDARD_FUNCTIONS.fullmatch(name):
                raise ValueError(f"there is no function {name!r}")
        if mixed := _MIXED_ARITHMETIC.search(code):
            raise ValueError(
                f"{quoted(mixed[0])} mixes a double, which every number of a call is, with an int: "
                f"write {mixed[1] or mixed[2]}.0, or put the other in int()"
            )

    def __repr__(self) -> str:
        return f"Expression({self.source!r})"

    def evaluate(self, variables: Mapping[str, Json]) -> object:
        """Raises `EvaluationFailed`."""
        values = {name: self._converted(_only(keys, variables[name])) for name, keys in self._keys.items()}
        try:
            return self._program.execute(values | self._functions)
        except KeyError as error:
            key = str(error.args[0])
            # A key that is not in the text came from a value.
            problem = f"there is no {quoted(key)}" if key in self.source else "a key is missing"
            raise EvaluationFailed(problem) from error
        except TypeError as error:
            raise EvaluationFailed("a value is not of the type that it needs") from error
        except Exception as error:
            raise EvaluationFailed(f"it raised {type(error).__name__}") from error

    def _converted(self, value: Json) -> Any:
        """CEL reads each number of JSON as a double, so a rule means the same for 150 as for 150.0.

        An integer that a double cannot hold, as an id may be, stays exact.
        """
        if isinstance(value, dict):
            return {key: self._converted(one) for key, one in value.items()}
        if isinstance(value, list):
            if self._maps and len(value) > MAX_MAPPED:
                raise EvaluationFailed(f"with map or filter, a list may have {MAX_MAPPED:,} items at most")
            return [self._converted(one) for one in value]
        return float(value) if type(value) is int and abs(value) <= 2**53 else value


def _keys_read(variable: str, code: str) -> set[str] | None:
    """The keys of a variable that are named, or None if it is also used as a whole."""
    keys = set(re.findall(rf"\b{variable}\b(?:\.(\w+)\b(?!\s*\())?", code))
    return keys if keys and "" not in keys else None


def _only(keys: set[str] | None, value: Json) -> Json:
    """Handing a value to the library holds the event loop, so a large argument that is not read stays out."""
    if keys is None or not isinstance(value, dict):
        return value
    return {key: value[key] for key in keys if key in value}


def _syntax_problem(source: str, message: str) -> str:
    """The library's first complaint, without its drawing of the place and its list of all that might have come."""
    found = re.search(
        r"ERROR: <input>:(\d+):(\d+): (?:Syntax error: )?(.*?)(?: expecting .*)?$", message, re.M
    )
    if found is None:
        return f"it is not CEL: {shortened(' '.join(message.split()), 200)}"
    line = f"line {found[1]}, " if "\n" in source.strip() else ""
    hint = ". CEL has &&, ||, ! and ==" if re.search(r"\b(and|or|not|is)\b|[^=!<>]=[^=]", source) else ""
    return f"it is not CEL, at {line}column {found[2]}: {found[3].replace('<EOF>', 'the end')}{hint}"
