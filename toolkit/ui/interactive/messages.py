"""What the widgets say, as HTML in which the user's text stays text."""

import html

from ..style import FAILED

_FIXED_WIDTH = "font-family:var(--jp-code-font-family, monospace);font-size:12px"


def paragraph(text: str, colour: str = "inherit", is_code: bool = False) -> str:
    style = f"color:{colour};white-space:pre-wrap;overflow-wrap:anywhere;line-height:1.5;max-height:15em;overflow:auto"
    font = _FIXED_WIDTH if is_code else ""
    return f'<div style="{style};{font}">{html.escape(text)}</div>'


def error_paragraph(error: Exception) -> str:
    """One of several lines may be a compiler's, whose carets must line up."""
    return paragraph(f"{type(error).__name__}: {error}", FAILED, is_code="\n" in str(error))
