"""What lowering returns, and the checks that lifting makes on a payload.

A payload can hold values that were already lifted, such as a lazy index of 10**18 rows. So the
checks go by exact type, and never iterate, compare or print what they have not yet recognised.
"""

from typing import Any, TypeVar

T = TypeVar("T")

Lowered = tuple[str | None, object]


def type_name(obj: object) -> str:
    cls = type(obj)
    module = getattr(cls, "__module__", None)
    if not isinstance(module, str) or module in ("builtins", "__main__"):
        return cls.__qualname__
    return f"{module}.{cls.__qualname__}"


def refusal(obj: object, fix: str) -> TypeError:
    return TypeError(f"a value of type {type_name(obj)} cannot cross the cell's boundary: {fix}")


def require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def exactly(cls: type[T], value: object) -> T:
    if type(value) is not cls:
        raise ValueError(f"expected {cls.__name__}, got {type(value).__name__}")
    return value


def fields(value: object, count: int) -> tuple[Any, ...]:
    if type(value) is not tuple or len(value) != count:
        raise ValueError(f"expected a tuple of {count}")
    return value


def tagged(value: object) -> tuple[str, Any]:
    form, body = fields(value, 2)
    return exactly(str, form), body


def size(value: object) -> int:
    number = exactly(int, value)
    require(0 <= number < 2**63, "a size is out of range")
    return number


def optional_items(cls: type, value: object) -> list[Any]:
    """A list that holds only `cls` and None."""
    items = exactly(list, value)
    require(set(map(type, items)) <= {cls, type(None)}, f"expected a list of {cls.__name__}")
    return items
