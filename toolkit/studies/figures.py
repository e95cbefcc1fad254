"""Numbers as people read them."""


def three_figures(value: float) -> str:
    """Rounded, with commas and no exponent: 2959.28 gives 2,960."""
    return f"{float(f'{value:.3g}'):,.15g}"
