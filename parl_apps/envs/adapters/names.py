"""Names as users type them."""

from collections.abc import Iterable

from parl_apps.errors import unknown_name


def find_name(kind: str, typed: str, valid: Iterable[str]) -> str:
    """The valid name that was typed, in any letter case."""
    by_lower_case = {name.lower(): name for name in valid}
    if typed.lower() not in by_lower_case:
        raise unknown_name(kind, typed, by_lower_case.values())
    return by_lower_case[typed.lower()]
