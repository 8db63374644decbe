"""The errors that users see."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Bad input. The message names the cause and its place; the command exits with status 2."""


class PolicyError(InputError):
    """A plug-in does not compile, or failed while it ran."""


def unknown_name(what: str, name: str, known: Iterable[str]) -> InputError:
    """An error for a name that does not exist, with the nearest one that does."""
    names = sorted(known)
    folded = {each.lower(): each for each in names}
    nearest = difflib.get_close_matches(name.lower(), folded, n=1, cutoff=0.5)
    hint = f"did you mean {folded[nearest[0]]!r}?" if nearest else f"choose from {', '.join(names)}"
    hint = hint if names else "there are none"
    return InputError(f"unknown {what} {name!r}; {hint}")
