"""Template filters that format fractions."""

from django import template

register = template.Library()


@register.filter
def format_percent(fraction: float | None) -> str:
    """Return `fraction` as a percentage with one decimal, or a dash for None."""
    return "\N{EN DASH}" if fraction is None else f"{fraction:.1%}"


@register.filter
def format_points(fraction: float | None, sign: str = "-") -> str:
    """Return `fraction` in percentage points with one decimal. `sign` is that of a format specification."""
    return "\N{EN DASH}" if fraction is None else f"{100 * fraction:{sign}.1f}"
