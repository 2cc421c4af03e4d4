"""Runs the grammar, and words its complaints for the author of the file."""

import functools
import re

import lark

from libero_mjx._util.files import shipped
from libero_mjx.bddl.spec import Location

MAX_DEPTH = 32
MAX_WORD = 1000  # characters

_SPOKEN = {
    "LPAR": "'('",
    "RPAR": "')'",
    "NAME": "a name",
    "NUMBER": "a number",
    "WORD": "a word",
    "KEY": "a section such as ':init'",
    "_DASH": "'- category'",
    "_DEFINE": "'define'",
    "_TARGET": "':target'",
    "_RANGES": "':ranges'",
    "_YAW": "':yaw_rotation'",
    "_RGBA": "':rgba'",
}


@functools.cache
def _parser() -> lark.Lark:
    grammar = (shipped("grammar") / "bddl.lark").read_text(encoding="utf-8")
    return lark.Lark(grammar, parser="lalr", propagate_positions=True)


def parse_tree(text: str, source: str) -> lark.Tree:
    def locate(offset: int) -> Location:
        return Location(
            source, text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset)
        )

    if problem := _bracket_problem(text) or _word_problem(text):
        offset, message = problem
        raise locate(offset).error(message)
    try:
        return _parser().parse(text)
    except (lark.UnexpectedToken, lark.UnexpectedCharacters) as error:
        offset = error.pos_in_stream or 0
        found = re.match(r"[()]|[^\s();]*", text[offset:])
        what = repr(found[0][:40]) if found and found[0] else "the end of the file"
        accepted = error.accepts if isinstance(error, lark.UnexpectedToken) else error.allowed
        expected = " or ".join(spoken for name, spoken in _SPOKEN.items() if name in accepted)
        raise locate(offset).error(
            f"Expected {expected or 'the end of the file'}, found {what}."
        ) from None


def _word_problem(text: str) -> tuple[int, str] | None:
    for match in re.finditer(r";[^\n]*|([^\s();]+)", text):
        word = match[1] or ""
        if len(word) > MAX_WORD:
            return match.start(), f"A word can have at most {MAX_WORD} characters."
        if "\0" in word:  # where MuJoCo's names would end
            return match.start(), "Found a NUL character. Save the file as UTF-8."
    return None


_BRACKET = re.compile(
    r";[^\n]*|\)|\(\s*(:(?:language|regions|fixtures|objects|obj_of_interest|init|goal)\b)?", re.I
)


def _bracket_problem(text: str) -> tuple[int, str] | None:
    """Finds a lost or spare bracket near its cause; a parser notices it only much later."""
    opened: list[re.Match[str]] = []
    closed_at = None
    swallowed = None
    for match in _BRACKET.finditer(text):
        if match[0].startswith(";"):
            continue
        if closed_at is not None:
            return closed_at, "This ')' closes the definition early: there is one ')' too many."
        if match[0] != ")":
            if match[1] and len(opened) > 1 and swallowed is None:
                swallowed = opened[1].start(), f"This '(' needs a ')' before '({match[1]}'."
            opened.append(match)
            if len(opened) > MAX_DEPTH:
                return match.start(), f"Brackets nest deeper than {MAX_DEPTH} levels."
        elif not opened:
            return match.start(), "This ')' closes nothing."
        else:
            opened.pop()
            closed_at = None if opened else match.start()
    if opened:
        return swallowed or (opened[-1].start(), "This '(' is never closed: a ')' is missing.")
    return None
