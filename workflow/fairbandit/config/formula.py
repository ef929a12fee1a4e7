"""Formulas: arithmetic over a study's variables. They are parsed, and never run as Python."""

import ast
import re
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from fairbandit import limits
from fairbandit.arrays import Floats, Ints
from fairbandit.causal.network import Variable
from fairbandit.errors import FairbanditError, suggest


class Coded(NamedTuple):
    """Values of a discrete variable, which a formula can use as numbers or compare with labels."""

    variable: Variable
    codes: Ints


_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.UAdd: np.positive,
    ast.USub: np.negative,
    ast.Not: np.logical_not,
    ast.And: np.logical_and,
    ast.Or: np.logical_or,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}
_OF_ONE: dict[str, Callable[..., Any]] = dict(abs=np.abs, exp=np.exp, log=np.log, sqrt=np.sqrt)  # noqa: C408
_OF_MANY: dict[str, Callable[..., Any]] = {"min": np.minimum, "max": np.maximum}
_EXPRESSIONS = (ast.Name, ast.Load, ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp)
# A quoted label, a name in backticks, a bare word, or a comment.
_TOKEN = re.compile(r"""("[^"]*"|'[^']*')|`([^`]+)`|(?<![\w.])([^\W\d]\w*)(\s*\()?|#.*""")
_KEYWORDS = {"and", "or", "not", "if", "else"}


class Formula:
    """A parsed formula. `names` are the variables that it uses, in order of appearance."""

    def __init__(self, text: str) -> None:
        limits.FORMULA.check(len(text), "a formula")
        self.text = text
        self.names: list[str] = []
        renamed = _TOKEN.sub(self._rename, text)
        try:
            tree = ast.parse(renamed.replace("\n", " ").strip(), mode="eval")
        except (RecursionError, MemoryError):
            raise self._error("is nested too deeply") from None
        except (SyntaxError, ValueError):
            raise self._error("is not arithmetic") from None
        for node in ast.walk(tree.body):
            self._admit(node)
        functions = {id(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
        # Breadth first and reversed, operands come before their operator: no recursion is needed.
        self._nodes = [
            node
            for node in reversed(list(ast.walk(tree.body)))
            if isinstance(node, ast.expr) and id(node) not in functions
        ]

    def _rename(self, match: re.Match[str]) -> str:
        """Variables become `v0`, `v1`..., so that any name works, Python's keywords included."""
        label, quoted, word, bracket = match.groups()
        if match.group().startswith("#"):
            return ""
        if label:
            return repr(label[1:-1])
        if word in _KEYWORDS or (bracket and word in _OF_ONE | _OF_MANY):
            return match.group()
        if bracket:
            raise self._error(f"calls {word!r}", suggest(word, _OF_ONE | _OF_MANY))
        if (name := quoted or word) not in self.names:
            self.names.append(name)
        return f" v{self.names.index(name)} "

    def _admit(self, node: ast.AST) -> None:
        match node:
            case ast.Constant(value=int() | float() | str()):
                return
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
                if len(arguments) == 1 if name in _OF_ONE else name in _OF_MANY and arguments:
                    return
            case _ if type(node) in _OPERATORS or isinstance(node, _EXPRESSIONS):
                return
        cure = "Write ** for a power." if isinstance(node, ast.BitXor) else ""
        raise self._error("is not arithmetic", cure)

    def evaluate(self, operands: Mapping[str, Floats | Coded]) -> Floats:
        """The formula's value, broadcast over its operands. It may hold NaN or infinities."""
        values: dict[int, Any] = {}
        with np.errstate(all="ignore"):
            for node in self._nodes:
                values[id(node)] = self._apply(node, lambda part: values.pop(id(part)), operands)
        return self._number(values[id(self._nodes[-1])])

    def _apply(
        self, node: ast.expr, take: Callable[[ast.expr], Any], operands: Mapping[str, Any]
    ) -> Any:
        def number(part: ast.expr) -> Floats:
            return self._number(take(part))

        match node:
            case ast.Constant(value=value):
                return value
            case ast.Name(id=placeholder):
                return operands[self.names[int(placeholder[1:])]]
            case ast.BinOp(left=left, op=operator, right=right):
                return _OPERATORS[type(operator)](number(left), number(right))
            case ast.UnaryOp(op=sign, operand=operand):
                return _OPERATORS[type(sign)](number(operand))
            case ast.BoolOp(op=connective, values=parts):
                return reduce(_OPERATORS[type(connective)], map(number, parts))
            case ast.IfExp(test=test, body=body, orelse=otherwise):
                return np.where(number(test) != 0, number(body), number(otherwise))
            case ast.Compare(left=left, ops=relations, comparators=rest):
                sides = [take(part) for part in (left, *rest)]
                return reduce(np.logical_and, map(self._compare, relations, sides, sides[1:]))
            case ast.Call(func=ast.Name(id=name), args=[argument]) if name in _OF_ONE:
                return _OF_ONE[name](number(argument))
            case ast.Call(func=ast.Name(id=name), args=arguments):
                return reduce(_OF_MANY[name], map(number, arguments))
        raise AssertionError(ast.dump(node))

    def _compare(self, relation: ast.cmpop, left: Any, right: Any) -> Any:
        compare = _OPERATORS[type(relation)]
        if isinstance(relation, ast.Eq | ast.NotEq):
            for coded, label in ((left, right), (right, left)):
                if isinstance(coded, Coded) and isinstance(label, str):
                    return compare(coded.codes, coded.variable.code(label))
        return compare(self._number(left), self._number(right))

    def _number(self, value: Any) -> Floats:
        if isinstance(value, str):
            raise self._error(f"uses the label {value!r} as a number")
        if isinstance(value, Coded):
            name, levels = value.variable.name, value.variable.levels
            if value.variable.numbers is None:
                cure = f'Compare it with a label: {name} == "{levels[0]}".'
                raise self._error(f"uses {name!r} as a number", cure)
            value = np.asarray(value.variable.numbers)[value.codes]
        try:
            return np.asarray(value, np.float64)
        except OverflowError:
            raise self._error("holds a number that is too large") from None

    def _error(self, problem: str, cure: str = "") -> FairbanditError:
        shown = self.text if len(self.text) <= 80 else f"{self.text[:77]}..."
        return FairbanditError(f"the formula {shown!r} {problem}. {cure}".strip())
