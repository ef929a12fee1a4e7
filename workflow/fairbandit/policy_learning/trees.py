"""A tree of questions, with an arm at each leaf."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fairbandit.arrays import Bools, Ints
from fairbandit.policy_learning.questions import Graded, Question

Route = tuple[tuple[Question, bool], ...]  # The questions on the way to a node, with the answers.


@dataclass(frozen=True)
class Fork:
    question: Question
    yes: "Tree"
    no: "Tree"


Tree = Fork | int  # A leaf is its arm.
Blend = tuple[tuple[float, Tree], ...]  # One tree or two, each with its chance.


def leaves(tree: Tree, route: Route = ()) -> Iterator[tuple[Route, int]]:
    if isinstance(tree, Fork):
        yield from leaves(tree.yes, (*route, (tree.question, True)))
        yield from leaves(tree.no, (*route, (tree.question, False)))
    else:
        yield route, tree


def size(tree: Tree) -> int:
    return sum(1 for _ in leaves(tree))


def has_idle_fork(tree: Tree) -> bool:
    """Whether some question leads to the same arm either way."""
    if not isinstance(tree, Fork):
        return False
    return tree.yes == tree.no or has_idle_fork(tree.yes) or has_idle_fork(tree.no)


def personalises(blend: Blend) -> bool:
    return any(isinstance(tree, Fork) for _, tree in blend)


def answers(question: Question, features: Sequence[Graded], rows: Ints) -> Bools:
    feature = features[question.feature]
    return question.mask(feature).take(feature.level.take(rows))


def arms_of(tree: Tree, features: Sequence[Graded], rows: Ints) -> Ints:
    """(rows,) the arm that the tree gives to each."""
    if not isinstance(tree, Fork):
        return np.full(len(rows), tree, np.int32)
    yes, no = (arms_of(side, features, rows) for side in (tree.yes, tree.no))
    return no + answers(tree.question, features, rows) * (yes - no)


def asked(tree: Tree) -> set[Question]:
    return {question for route, _ in leaves(tree) for question, _ in route}


def features_read(blend: Blend, features: Sequence[Graded]) -> set[str]:
    return {features[question.feature].name for _, tree in blend for question in asked(tree)}
