"""Reports each deprecation warning once for each line of the user's code that causes it.

Python asks the entries of `warnings.filters` in turn what to do with a warning, also with one
that comes from C, or that will be ignored or raised. So the first entry here looks at each, and
matches none. The script's own filters then decide, as they would have.
"""

import sys
from _thread import get_ident

from . import events

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Dict, List, Set, Tuple

MOST_REPORTED = 500
_CATEGORIES = (DeprecationWarning, PendingDeprecationWarning, FutureWarning)
#: torch, and old torch above all, announces most deprecations as a UserWarning.
_WORDS = ("deprecat", "will be removed", "will be unsupported", "has been renamed")
_WITHOUT_DIGITS = dict.fromkeys(range(ord("0"), ord("9") + 1))

_reported: "Set[Tuple[str, int, str]]" = set()
#: The name of each file from the command's folder; "" if it is not the user's.
_names: "Dict[str, str]" = {}


class _Listener:
    """Stands for a filter's regular expression, and keeps each thread's last text."""

    def __init__(self) -> None:
        self.heard: Dict[int, str] = {}

    def match(self, text: str) -> None:
        self.heard[get_ident()] = text


_message, _module = _Listener(), _Listener()


class _Category:
    """Stands for a filter's category, which Python checks after the two expressions."""

    def __subclasscheck__(self, category: type) -> bool:
        try:
            message, module = _message.heard.pop(get_ident()), _module.heard.pop(get_ident())
            if is_deprecation(category, message) and len(_reported) < MOST_REPORTED:
                _report(category, message, module, sys._getframe(1))
        except Exception:
            pass  # The script must not fail for our sake.
        return False


class Filters(list):  # type: ignore[type-arg]
    """A list whose first entry is ours, and is seen only by Python's own code in C.

    Scripts compare, pickle and pop their filters, and `catch_warnings` copies them by slicing.
    """

    _OURS = ("default", _message, _Category(), _module, 0)

    def __init__(self, filters: "Any" = ()) -> None:
        super().__init__([self._OURS, *filters])

    def __getitem__(self, index: "Any") -> "Any":
        found = _theirs(self)[index]
        return Filters(found) if isinstance(index, slice) else found

    def __radd__(self, other: "List[Any]") -> "List[Any]":
        return [*other, *self]

    def __iadd__(self, other: "Any") -> "Filters":  # type: ignore[misc]
        self.extend(other)
        return self

    def __reduce_ex__(self, protocol: "Any") -> "Any":
        return list, (_theirs(self),)


def _theirs(filters: "Any") -> "Any":
    return list.__getitem__(filters, slice(1, None)) if type(filters) is Filters else filters


def _on_their_entries(name: str, changes_them: bool) -> "Callable[..., Any]":
    def method(self: Filters, *arguments: "Any") -> "Any":
        theirs = _theirs(self)
        result = getattr(theirs, name)(*map(_theirs, arguments))
        if changes_them:
            list.__setitem__(self, slice(1, None), theirs)
        return result

    return method


_READING = (
    "__add__ __contains__ __eq__ __iter__ __len__ __ne__ __repr__ __reversed__ copy count index"
)
_CHANGING = "__delitem__ __setitem__ append clear extend insert pop remove reverse"
for _name in [*_READING.split(), *_CHANGING.split()]:
    setattr(Filters, _name, _on_their_entries(_name, _name in _CHANGING.split()))


def watch(warnings: "Any") -> None:
    warnings.filters = Filters(warnings.filters)


def is_deprecation(category: type, message: str) -> bool:
    words = f"{category.__name__} {message}".lower()
    return issubclass(category, _CATEGORIES) or any(word in words for word in _WORDS)


def _report(category: type, message: str, module: str, frame: "Any") -> None:
    """Send a warning under the user's line. `module` is the one that Python lays it to."""
    if frame.f_code.co_filename.startswith("<frozen importlib"):
        return  # The compiler's, about a file that is being imported.
    own, imports = [], 0
    while frame is not None:
        if _users_file(frame.f_code.co_filename):
            own.append(frame)
        elif not own:
            imports += frame.f_code.co_name == "<module>"
        frame = frame.f_back
    blamed = [frame for frame in own if frame.f_globals.get("__name__") == module]
    if not own or (imports > 1 and not blamed):
        return  # What one library imports of another is not the user's to mend.
    frame = (blamed or own)[0]
    key = _users_file(frame.f_code.co_filename), frame.f_lineno, kind_of(message)
    if key not in _reported:
        _reported.add(key)
        events.send(events.Deprecated(key[0], key[1], category.__name__, message))


def kind_of(message: str) -> str:
    """Return what two messages share if they are the same warning, as for another size or id."""
    return message[:200].translate(_WITHOUT_DIGITS)


def _users_file(file: str) -> str:
    if file not in _names:
        _names[file] = events.users_line([(file, 0)]).rpartition(":")[0]
    return _names[file]
