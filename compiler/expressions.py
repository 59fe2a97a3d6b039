"""Integers that are known only when a program runs: sums of variables and table entries, times constants.

They stay expressions until the program is emitted, so that scheduling never sees a temporary register.
"""

from collections.abc import Iterator

from ..hw.records import record


@record(eq=False)
class Variable:
    """It has a register while it lives. `typical` is the value that the scheduler reckons with."""

    name: str
    typical: int = 0

    def __str__(self) -> str:
        return self.name


@record()
class TableEntry:
    index: "Expression"
    typical: int = 0

    def __str__(self) -> str:
        return f"table[{self.index}]"


@record()
class Least:
    value: "Expression"
    bound: int

    @property
    def typical(self) -> int:
        return min(self.value.typical, self.bound)

    def __str__(self) -> str:
        return f"min({self.value}, {self.bound})"


Atom = Variable | TableEntry | Least


@record()
class Expression:
    """An atom with a factor other than one must be below 2^24."""

    constant: int = 0
    terms: tuple[tuple[Atom, int], ...] = ()

    def __add__(self, other: "Value") -> "Expression":
        if isinstance(other, int):
            return Expression(self.constant + other, self.terms)
        if not (self.terms and other.terms):
            return Expression(self.constant + other.constant, self.terms or other.terms)
        terms = dict(self.terms)
        for atom, factor in other.terms:
            terms[atom] = terms.get(atom, 0) + factor
        return Expression(self.constant + other.constant, tuple(term for term in terms.items() if term[1]))

    def __mul__(self, factor: int) -> "Expression":
        return Expression(self.constant * factor, tuple((atom, each * factor) for atom, each in self.terms if factor))

    def __sub__(self, other: "Value") -> "Expression":
        return self + other * -1

    @property
    def varying(self) -> "Expression":
        return Expression(0, self.terms) if self.constant else self

    @property
    def typical(self) -> int:
        return self.constant + sum(atom.typical * factor for atom, factor in self.terms)

    def at_most(self, bound: int) -> "Expression":
        return of(Least(self, bound)) if self.terms else Expression(min(self.constant, bound))

    def with_variable(self, old: Variable, new: Variable) -> "Expression":
        def renamed(atom: Atom) -> Atom:
            if isinstance(atom, Variable):
                return new if atom is old else atom
            if isinstance(atom, TableEntry):
                return TableEntry(atom.index.with_variable(old, new), atom.typical)
            return Least(atom.value.with_variable(old, new), atom.bound)

        return Expression(self.constant, tuple((renamed(atom), factor) for atom, factor in self.terms))

    def variables(self) -> Iterator[Variable]:
        for atom, _ in self.terms:
            if isinstance(atom, Variable):
                yield atom
            else:
                yield from (atom.index if isinstance(atom, TableEntry) else atom.value).variables()

    def __str__(self) -> str:
        parts = [str(atom) if factor == 1 else f"{factor} * {atom}" for atom, factor in self.terms]
        return " + ".join([*parts, str(self.constant)] if self.constant or not parts else parts).replace("+ -", "- ")


Value = Expression | int
ZERO, ONE = Expression(), Expression(1)


def of(value: Atom | Value) -> Expression:
    if isinstance(value, Expression):
        return value
    if isinstance(value, int):
        return Expression(int(value)) if value else ZERO
    return Expression(0, ((value, 1),))


def table(index: Value, typical: int = 0) -> Expression:
    return of(TableEntry(of(index), typical))
