"""How the settings name a prior: `disk`, `mine.py:ring` or `package.module:ring(width=9)`."""

import ast
import os
import re
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from hcbi.errors import InputError

#: The settings that hold a prior.
PARTS = ("object", "atmosphere", "telescope", "detector", "model")
#: The recorded name of a prior that was given as an object ends so.
FROM_PYTHON = ", given from Python>"
_FORM = re.compile(r"(?:(.+?):)?\s*([^\W\d]\w*)\s*(\(.*\))?", re.DOTALL)


class Name(NamedTuple):
    """The file or module, which is empty for a shipped prior; the function; its options."""

    home: str
    function: str
    options: dict[str, Any]


class Given(str):
    """A prior from Python. Settings and records hold it as its name."""

    prior: Any

    @classmethod
    def of(cls, prior: Any) -> "Given":
        function = prior.func if isinstance(prior, partial) else prior
        named = function if hasattr(function, "__qualname__") else type(function)
        given = cls(f"<{named.__module__}:{named.__qualname__}{FROM_PYTHON}")
        given.prior = prior
        return given


def parse(text: str) -> Name:
    """Split a prior's name. Its options are literals, and are never run."""
    try:
        home, function, options = _FORM.fullmatch(text.strip()).groups()  # type: ignore[union-attr]
        call: Any = ast.parse(f"f{options or '()'}", mode="eval").body
        if call.args or not isinstance(call.func, ast.Name):
            raise ValueError
        values = {one.arg: ast.literal_eval(one.value) for one in call.keywords}
    except (AttributeError, SyntaxError, TypeError, ValueError):
        forms = '"disk", "disk(outer=150)", "file.py:function" or "package.module:function"'
        raise InputError(f"{text!r} does not name a prior; write it like {forms}") from None
    return Name((home or "").strip(), function, values)


def located(text: str, folder: str | os.PathLike[str] = ".") -> str:
    """The name with any file's path made absolute, counting from `folder`."""
    if text.endswith(FROM_PYTHON) or not (home := parse(text).home).endswith(".py"):
        return text
    return text.strip().replace(home, os.path.abspath(Path(folder, Path(home).expanduser())), 1)
