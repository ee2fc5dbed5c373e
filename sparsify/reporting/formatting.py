"""How every view words a value. What is not known is a dash, never a zero."""


def yes_no(value: bool | None) -> str:
    return "-" if value is None else "yes" if value else "no"


def format_ms(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.1%}"


def format_speedup(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}x"


def dimensions(shape: tuple[int, ...] | None) -> str:
    return "x".join(map(str, shape)) if shape else "-"
