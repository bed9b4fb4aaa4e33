"""The table from ATen's operators to Yoke's operations."""

from collections.abc import Callable
from typing import Any, TypeVar

Rule = TypeVar("Rule", bound=Callable[..., Any])

# By an operator's name, or by that and its overload's. A rule takes the operator's positional arguments, with their
# defaults filled in, and those keyword arguments that were given. It also serves the operator's in-place form.
RULES: dict[str, Callable[..., Any]] = {}


def imports(*names: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, rule))
        return rule

    return register
