"""Makes a command's flags from a class of options."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from sparsify.core.options import Function, Option, Options
from sparsify.core.shapes import Range

# What is typed, where the option's reader makes something else of it.
_TYPED_AS: dict[Any, Any] = {tuple[str, ...]: list[str] | None, Range | None: str | None}


def with_flags(options: type[Options]) -> Callable[[Function], Function]:
    """Each option that the command does not declare itself becomes a flag, and arrives in its `**given`."""

    def add_flags(command: Function) -> Function:
        signature = inspect.signature(command)
        own = [x.replace(kind=x.KEYWORD_ONLY) for x in signature.parameters.values() if x.kind != x.VAR_KEYWORD]
        added = [_parameter(each) for each in options.declared() if each.name not in signature.parameters]
        required, optional = [x for x in own if x.default is x.empty], [x for x in own if x.default is not x.empty]
        parameters = [*required, *added, *optional]
        command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {each.name: each.annotation for each in parameters}
        return command

    return add_flags


def _parameter(option: Option) -> inspect.Parameter:
    names = [option.flag] if option.default is False else []  # typer would add a --no- flag
    flag = typer.Option(*names, help=option.help, metavar=option.metavar, rich_help_panel=option.heading)
    return inspect.Parameter(
        option.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=None if option.type in _TYPED_AS else option.default,
        annotation=Annotated[_TYPED_AS.get(option.type, option.type), flag],
    )
