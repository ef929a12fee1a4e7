"""The base of every schema: strict keys, short forms, and errors that read as one sentence."""

import re
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from fairbandit.errors import FairbanditError, suggest

T = TypeVar("T")
_POINT = "Write a number with a decimal point and no other mark, as in 1250.5."


def _listed(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


Several = Annotated[tuple[T, ...], BeforeValidator(_listed)]
"""A list, of which a single item may be written without brackets."""


def _refuse_decimal_commas(value: object) -> object:
    """YAML reads `[0,05]` as 0 and 05, and `[0,1, 0,2]` as 0, 1, 0 and 2."""
    items = list(map(str, value)) if isinstance(value, list | tuple) else []
    for whole, decimals in pairwise(items):
        if re.fullmatch(r"-?(0|[1-9]\d*),\d+", f"{whole},{decimals}") and (
            re.match(r"0\d", decimals) or (whole == "0" and items.count("0") > 1)
        ):
            raise ValueError(
                f"in a list, {whole},{decimals} is read as two numbers. Write decimals with a "
                f"point, as in {whole}.{decimals}, and thousands without a mark."
            )
    return value


NumberList = BeforeValidator(_refuse_decimal_commas)
"""Marks a list of real numbers, in which a decimal comma would pass for a separator."""


def short_form(key: str) -> BeforeValidator:
    """Lets `value` stand for `{key: value}`."""
    return BeforeValidator(lambda value: {key: value} if isinstance(value, str | int) else value)


class Spec(BaseModel):
    """A set of keys that is checked once and then frozen. An unknown key is refused."""

    model_config = ConfigDict(
        frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True
    )

    @classmethod
    def known_keys(cls) -> list[str]:
        """The keys as a user writes them."""
        return [field.alias or name for name, field in cls.model_fields.items()]

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return data
        for key in data:
            if key not in cls.known_keys():
                is_decimals = str(key).isdigit() and data[key] is None  # As in `{above: 2,5}`.
                cure = _POINT if is_decimals else suggest(str(key), cls.known_keys())
                raise ValueError(f"unknown key {key!r}. {cure}")
        return {key: value for key, value in data.items() if value is not None}

    @classmethod
    def parse(cls, data: object, where: str) -> Self:
        """Check `data`. A fault is a `FairbanditError` whose message starts with `where`."""
        return explained(lambda: cls.model_validate(data), where)


def explained(validate: Callable[[], T], where: str) -> T:
    """The result of `validate`, or its first complaint as one line that starts with `where`."""
    try:
        return validate()
    except ValidationError as error:
        raise FairbanditError(f"{where}: {_sentence(error.errors()[0])}") from None
    except FairbanditError as error:
        raise FairbanditError(f"{where}: {error}") from None


def _sentence(problem: Mapping[str, Any]) -> str:
    key = ".".join(str(part) for part in problem["loc"])
    match problem["type"]:
        case "missing":
            return f"the key {key!r} is missing."
        case "value_error":
            text = str(problem["ctx"]["error"])
        case "model_type" | "dict_type":
            text = f"expected keys and values, not {problem['input']!r:.60}."
        case "path_type":
            text = f"should be a file's path, not {problem['input']!r:.60}."
        case "float_parsing":
            text = f"should be a number, not {problem['input']!r:.60}. {_POINT}"
        case "int_parsing" | "int_from_float":
            text = f"should be a whole number, as in 5000, not {problem['input']!r:.60}."
        case "too_short":
            text = f"needs at least {problem['ctx']['min_length']} entry."
        case _:
            text = f"{problem['msg'].removeprefix('Input ')}, not {problem['input']!r:.60}."
    return f"{key}: {text}" if key else text
