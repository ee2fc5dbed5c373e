"""How an option is declared. One field serves the command line, Python, recipes, a run's ledger and manifests.

The command line imports every module that declares options, so those import no heavy library.
"""

import dataclasses
import inspect
import textwrap
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

from sparsify.core.errors import InputError, require_choice

# Gets the option's name as the user spelt it, and a value other than None. Returns the value as the field's type, which
# it must also accept, or raises InputError.
Reader = Callable[[str, Any], Any]
Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Option:
    name: str
    type: Any  # of the value once it is read
    default: Any
    heading: str | None
    help: str
    metavar: str | None = None
    read: Reader | None = None
    is_path: bool = False  # a recipe's is relative to its folder
    shapes_output: bool = True  # if not, a new value leaves a run's finished stage as it is
    in_recipes: bool | str = True  # a text is its key there, where another stage has taken its name

    @property
    def flag(self) -> str:
        return flag(self.name)

    @property
    def recipe_key(self) -> str:
        return self.in_recipes if isinstance(self.in_recipes, str) else self.name


def option(default: Any, help: str, metavar: str | None = None, **more: Any) -> Any:
    """A field of an `Options` class. `more` are the optional fields of `Option`."""
    return dataclasses.field(default=default, metadata={"help": help, "metavar": metavar, **more})


@dataclass(frozen=True, kw_only=True)
class Options:
    """Base of the classes of options. A subclass's `__post_init__` checks the rules that join several of them."""

    HEADING: ClassVar[str | None] = None  # in the command's help, over the options of the class that sets it

    def __post_init__(self) -> None:
        for each in self.declared():
            value = getattr(self, each.name)
            if value is None:
                object.__setattr__(self, each.name, each.default)
            elif each.read:
                object.__setattr__(self, each.name, each.read(each.flag, value))

    @classmethod
    def declared(cls) -> list[Option]:
        def heading(name: str) -> str | None:
            return next(vars(owner).get("HEADING") for owner in cls.__mro__ if name in vars(owner))

        return [Option(x.name, x.type, x.default, heading(x.name), **x.metadata) for x in dataclasses.fields(cls)]

    def changed_besides(self, known: Collection[str]) -> dict[str, Any]:
        """For a hash that users have stored: a later option enters it only where it changes the output."""
        later = [each for each in self.declared() if each.shapes_output and each.name not in known]
        return {each.name: value for each in later if (value := getattr(self, each.name)) != each.default}

    def for_manifest(self) -> dict[str, Any]:
        """A subclass adds what schema 1 spells in another way."""
        return {each.name: getattr(self, each.name) for each in self.declared()}


def takes(options: type[Options]) -> Callable[[Function], Function]:
    """For a function that hands its `**given` to `options`: lists them in its signature and its docstring."""

    def document(function: Function) -> Function:
        signature = inspect.signature(function)
        own = [each for each in signature.parameters.values() if each.kind != each.VAR_KEYWORD]
        added = [each for each in options.declared() if each.name not in signature.parameters]
        keywords = [inspect.Parameter(x.name, inspect.Parameter.KEYWORD_ONLY, default=x.default) for x in added]
        function.__signature__ = signature.replace(parameters=own + keywords)  # type: ignore[attr-defined]
        lines = textwrap.indent("\n".join(f"{each.name}: {each.help}" for each in added), "    ")
        function.__doc__ = (inspect.getdoc(function) or "").replace("\n\nReturns:", f"\n{lines}\n\nReturns:", 1)
        return function

    return document


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def text(_name: str, value: object) -> str:
    return str(value)


def texts(_name: str, value: str | Sequence[str]) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else tuple(value)


def positive(name: str, value: float) -> float:
    if not 0 < value < float("inf"):
        raise InputError(f"{name} cannot be {value}.", "Give a positive number.")
    return value


def whole_number(name: str, value: int) -> int:
    if not 0 <= value < 2**31:
        raise InputError(f"{name} cannot be {value}.", "Give a whole number from 0.")
    return value


def one_of(what: str, choices: Collection[str]) -> Reader:
    def read(_name: str, value: str) -> str:
        require_choice(what, value, choices)
        return value

    return read
