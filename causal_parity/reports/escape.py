"""Keep a user's text as text, in each kind of output."""

import re

IN_WORDS = "\u00a0\u200c\u200d"  # a no-break space, and the joiners of Persian and of emoji
LATEX = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # after \\, these would be options
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
    }
)


def printable(text: object) -> str:
    """One line with no control characters, which a terminal would obey."""
    return "".join(x if x.isprintable() or x in IN_WORDS else ascii(x)[1:-1] for x in str(text))


def terminal(text: object) -> str:
    """As `printable`, for text of several lines."""
    return "\n".join(map(printable, str(text).split("\n")))


def markdown(text: object) -> str:
    """Markdown with no emphasis, link, HTML, mathematics or cell border."""
    escaped = re.sub(r"[\\`*_\[\]|$~^@{}]", r"\\\g<0>", printable(text))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def latex(text: object) -> str:
    return printable(text).translate(LATEX)


def spreadsheet(cell: object) -> object:
    """A CSV cell that no spreadsheet runs as a formula. Numbers stay as they are.

    Where lists are separated by semicolons, a spreadsheet also starts a cell after one.
    """
    if not isinstance(cell, str):
        return cell
    return re.sub(r"""(^|;)(?=[\s"]*[-=+@＝＋－＠])""", r"\1'", printable(cell))
