"""Groups of flags that several commands share."""

import dataclasses
import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

from typer import Option


def flag(panel: str, text: str, *names: str, **more: Any) -> Any:
    return Option(*names, help=text, rich_help_panel=panel, **more)


def given(**options: Any) -> dict[str, Any]:
    """Leave unset flags out, so that each default is stated once, in the library."""
    return {name: value for name, value in options.items() if value is not None}


def with_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each field of a command's dataclass parameters as a flag of its own."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: p.annotation for name, p in own.items() if dataclasses.is_dataclass(p.annotation)
    }
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @wraps(command)
    def run(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{field: values.pop(field) for field in fields[name]})
        command(**values)

    flat = [each for name in own for each in fields.get(name, {name: own[name]}).values()]
    run.__annotations__ = {each.name: each.annotation for each in flat}
    run.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [each.replace(kind=each.KEYWORD_ONLY) for each in flat]
    )
    return run
