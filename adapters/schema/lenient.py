"""Rewrites what JavaScript without its `u` flag, or Python, allows in a pattern and the validator does not."""

import re

_ESCAPE = r"\\(?:[pPux]\{[\w =^:-]{1,60}\}|u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|[cpP][A-Za-z]|0[0-7]{0,2}|.)"
_MEMBER = rf"\\[1-3][0-7]{{0,2}}|\\[4-7][0-7]?|{_ESCAPE}|."
_RANGE = re.compile(rf"({_MEMBER})(?:-({_MEMBER}))?", re.S)
_SET = re.compile(r"\\[dDsSwWpP]")
# A class that is left open still matches, or each `[` in it would be searched to the end again.
_TOKEN = re.compile(
    rf"(?P<escape>{_ESCAPE})"
    r"|(?P<open>\[\^?)(?P<members>(?:\\.|[^\]])*)"
    r"|\{(?P<count>[0-9]+(?:,[0-9]*)?|,[0-9]+)\}"
    r"|\(\?P=(?P<name>\w+)\)"
    r"|\(\?#[^()]*\)"
    r"|\(\?P<|\(\?a\)|[{}]",
    re.S,
)
_SPELLINGS = {"{": r"\{", "}": r"\}", "(?P<": "(?<", "(?a)": "", r"\A": "^", r"\Z": "$"}


def standard(pattern: str) -> str:
    return _TOKEN.sub(_token, pattern)


def _token(found: re.Match[str]) -> str:
    if found[0] in _SPELLINGS:
        return _SPELLINGS[found[0]]
    if found["escape"]:
        return _character(found[0])
    if found["open"]:
        return found["open"] + _RANGE.sub(_range, found["members"])
    if found["count"]:  # JavaScript reads `{,2}` as text, but whoever writes it means what Python reads.
        return found[0].replace("{,", "{0,")
    return rf"\k<{found['name']}>" if found["name"] else ""


def _range(found: re.Match[str]) -> str:
    """Beside a set such as `\\w`, a hyphen is only a hyphen."""
    ends = [r"\-" if end == "-" else _member(end) for end in found.groups() if end]
    return (r"\-" if any(map(_SET.match, ends)) else "-").join(ends)


def _member(text: str) -> str:
    return _octal(text) if text[0] == "\\" and "1" <= text[1:2] <= "7" else _character(text)


def _character(text: str) -> str:
    """An unknown letter stays an error: `\\h` is more likely another dialect's class than an `h`."""
    if text.startswith(r"\0"):
        return _octal(text)
    return text[1] if len(text) == 2 and (text[1] in "<>" or not text.isascii()) else text


def _octal(escape: str) -> str:
    return rf"\x{int(escape[1:], 8):02x}"
