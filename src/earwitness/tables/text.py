"""Users' text as a terminal, a report or a figure may safely show it."""


def printable(text: str) -> str:
    """Spell out control characters, which could otherwise move the cursor or forge a line."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def figure_text(text: str) -> str:
    """Matplotlib reads text between dollar signs as a formula."""
    return printable(text).replace("$", r"\$")
