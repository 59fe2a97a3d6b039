"""Reads one module's statements into word-level operations.

Amaranth's own netlist makes several objects for every bit of every expression, which took most of a chip's export.
"""

# Amaranth's stubs leave out the members of its syntax tree.
# pyright: reportAttributeAccessIssue=false

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, groupby
from typing import Any

from amaranth import Cat, ClockDomain, ClockSignal, Const, ResetSignal, Signal
from amaranth.hdl import DriverConflict, Format, Fragment, Instance
from amaranth.hdl._ast import Assign, Concat, Operator, Part, Slice, Switch, SwitchValue

from .branches import Assignment, Branching, Choice, Decision, Path
from .dataflow import Bit, Child, Dataflow, Operation, Register, Word, word_of
from .operators import Number, Step, binary, multiplexer, narrow, unary

_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])")

Ports = Mapping[str, Sequence[Signal]]


def lower(fragment: Fragment, inputs: Ports, outputs: Ports) -> Branching:
    """Reads a fragment whose children are all instances. If it uses `sync`, its first inputs are `clk` and `rst`."""
    return _Lowering(fragment).finished(inputs, outputs)


class _Lowering:
    """A signal gets nets of its own when it is first met. At the end, each is linked to the bit that drives it.

    Signals go by their `id`, since Amaranth's values cannot be hashed.
    """

    def __init__(self, fragment: Any) -> None:
        self._fragment, self._domains = fragment, dict(fragment.domains)
        self._flow = Dataflow({}, {}, [], [], [], {}, {})
        self._module = Branching(self._flow)
        self._signals: dict[int, tuple[Signal, Word]] = {}
        self._met: dict[int, Signal] = {}
        self._links: dict[Bit, Bit] = {}
        self._assignments = defaultdict[int, dict[str, list[Assignment]]](dict)

    def finished(self, inputs: Ports, outputs: Ports) -> Branching:
        flow = self._flow
        for domain, statements in self._fragment.statements.items():
            if domain != "comb":
                self._number(Cat(ClockSignal(domain), ResetSignal(domain)))
            self._read(statements, domain, ())
        named = self._add_children()
        clocking = {}
        if "sync" in self._domains and "sync" not in self._fragment.domains:
            clocking = {"clk": [self._domains["sync"].clk], "rst": [self._domains["sync"].rst]}
        for name, signals in {**clocking, **inputs}.items():
            flow.inputs[name] = self._driving(Cat(signals))
        flow.outputs = {name: self._number(Cat(signals)).word for name, signals in outputs.items()}
        self._name([*chain(*outputs.values(), *clocking.values()), *named])
        for key, drivers in self._assignments.items():
            self._drive(*self._signals[key], drivers)
        for signal, nets in self._signals.values():
            if not all(map(self._links.__contains__, nets)):
                undriven = zip(nets, word_of(signal.init, len(nets)), strict=True)
                self._links.update({net: bit for net, bit in undriven if net not in self._links})
        self._module.follow(self._links)
        for operation in flow.operations:
            narrow(operation)
        return self._module

    def _nets(self, width: int) -> Word:
        self._module.nets += width
        return tuple(range(self._module.nets - width, self._module.nets))

    def _domain(self, name: str) -> Any:
        if name == "sync" and name not in self._domains:
            self._domains[name] = ClockDomain(name)
        return self._domains[name]

    def _signal(self, value: Any) -> Any:
        if isinstance(value, Signal):
            return value
        domain = self._domain(value.domain)
        return domain.clk if isinstance(value, ClockSignal) else domain.rst

    def _number(self, value: Any) -> Number:
        kind = type(value)
        if kind is Slice:
            return Number(self._number(value.value).word[value.start : value.stop])
        if kind in (Signal, ClockSignal, ResetSignal):
            signal = self._signal(value)
            self._met[id(signal)], shape = signal, signal.shape()
            if id(signal) not in self._signals:
                self._signals[id(signal)] = signal, self._nets(shape.width)
            return Number(self._signals[id(signal)][1], shape.signed)
        if kind is Const:
            return Number(word_of(value.value, len(value)), value.shape().signed)
        if kind is Concat:
            return Number(tuple(chain.from_iterable([self._number(part).word for part in value.parts])))
        if kind is Operator:
            operands = [self._number(each) for each in value.operands]
            if value.operator in ("u", "s"):
                return Number(operands[0].word, value.operator == "s")
            return self._result((unary if len(operands) == 1 else binary)(value.operator, *operands))
        if kind is SwitchValue and [each for each, _ in value.cases] == [("0" * len(value.test),), None]:
            test, (low, high) = self._number(value.test), (each for _, each in value.cases)
            high, low = self._number(high), self._number(low)
            choice = test if len(test.word) == 1 else self._result(unary("b", test))
            return self._result(multiplexer(choice.word, low, high))
        if kind is Part:
            return Number(self._number(value.value >> value.offset * value.stride).resized(value.width))
        raise _refusal(value, "use Mux or select")

    def _result(self, step: Step) -> Number:
        result = self._nets(step.width)
        self._flow.operations.append(Operation(step.kind, step.operands, result, step.has_signed_operands))
        return Number(result, step.is_signed)

    def _read(self, statements: Sequence[Any], domain: str, path: Path) -> None:
        for statement in statements:
            if isinstance(statement, Assign):
                width = len(self._number(statement.lhs).word)
                self._assign(statement.lhs, domain, Assignment(path, 0, self._number(statement.rhs).resized(width)))
            elif isinstance(statement, Switch):
                patterns, bodies, places = zip(*statement.cases, strict=True) if statement.cases else ((), (), ())
                choice = Choice(self._number(statement.test).word, patterns, (statement.src_loc, places))
                for index, body in enumerate(bodies):
                    self._read(body, domain, (*path, (choice, index)))
            else:
                raise _refusal(statement, "use only assignments and If")

    def _assign(self, target: Any, domain: str, assignment: Assignment) -> None:
        path, start, value = assignment
        if isinstance(target, Slice):
            self._assign(target.value, domain, Assignment(path, start + target.start, value))
        elif isinstance(target, Operator):
            self._assign(target.operands[0], domain, assignment)
        elif isinstance(target, Concat):
            low = 0
            for part in target.parts:
                if overlap := _within(assignment, low, low := low + len(part)):
                    self._assign(part, domain, overlap)
        elif isinstance(target, Part):
            offset, width = self._number(target.offset).word, len(target.value)
            lows = range(0, width, target.stride)[: 1 << len(offset)]
            choice = Choice(offset, tuple((f"{index:0{len(offset)}b}"[: len(offset)],) for index in range(len(lows))))
            for index, low in enumerate(lows):
                if overlap := _within(Assignment((*path, (choice, index)), start + low, value), 0, width):
                    self._assign(target.value, domain, overlap)
        elif value:
            self._assignments[id(self._signal(target))].setdefault(domain, []).append(assignment)

    def _add_children(self) -> list[Signal]:
        """Returns the signals whose names count: those of the statements, and those that join two children."""
        named, users = self._met, Counter[int]()
        for index, (instance, name, _) in enumerate(self._fragment.subfragments):
            if not isinstance(instance, Instance):
                raise NotImplementedError(f"the exporter takes only Blocks as submodules, and {name} is none")
            child, self._met = Child(name or f"U${index}", instance.type, {}, {}), {}
            for pin, (value, direction) in instance.ports.items():
                if direction == "i":
                    child.inputs[pin] = self._number(value).word
                else:
                    child.outputs[pin] = self._driving(value)
            users.update(self._met.keys())
            named |= {key: signal for key, signal in self._met.items() if users[key] > 1}
            self._flow.children.append(child)
        self._met = {}
        return list(named.values())

    def _driving(self, value: Any) -> Word:
        """New nets that drive the value from outside."""
        nets = self._number(value).word
        self._link(nets, source := self._nets(len(nets)))
        return source

    def _link(self, nets: Word, source: Word) -> None:
        if twice := self._links.keys() & nets:
            signal = next(signal for signal, own in self._signals.values() if not twice.isdisjoint(own))
            raise DriverConflict(f"the signal {signal.name}, made at {signal.src_loc}, has two drivers")
        self._links.update(zip(nets, source, strict=True))

    def _drive(self, signal: Signal, nets: Word, drivers: dict[str, list[Assignment]]) -> None:
        """Bits that no statement assigns go with the others, unless something else drives a part of the signal."""
        is_shared = len(drivers) > 1 or not self._links.keys().isdisjoint(nets)
        initial = word_of(signal.init, len(nets))
        for domain, assignments in drivers.items():
            spans = list(_spans(assignments)) if is_shared else [(0, len(nets))]
            assignments.insert(0, Assignment((), 0, initial if domain == "comb" else nets))
            if domain != "comb" and not signal.reset_less:
                reset = Choice(self._number(ResetSignal(domain)).word, (("1",),))
                assignments.append(Assignment(((reset, 0),), 0, initial))
            for low, high in spans:
                value = self._decided([overlap for each in assignments if (overlap := _within(each, low, high))])
                if domain != "comb":
                    self._flow.registers.append(Register(self._nets(high - low), value))
                    value = self._flow.registers[-1].value
                self._link(nets[low:high], value)

    def _decided(self, assignments: list[Assignment]) -> Word:
        """Returns the word that the assignments give. The first must assign all bits, under no choice."""
        width = len(assignments[0].value)
        while len(assignments) > 1 and not assignments[1].path and len(assignments[1].value) == width:
            del assignments[0]
        if len(assignments) == 1:
            return assignments[0].value
        self._module.decisions.append(Decision(self._nets(width), assignments))
        return self._module.decisions[-1].result

    def _name(self, signals: list[Signal]) -> None:
        """Names the signals and the children. A name that is already taken gets a number."""
        flow, taken = self._flow, set[str]()

        def unique(name: str) -> str:
            taken.add(name := f"{name}${len(taken)}" if name in taken else name)
            return name

        for signal in {id(signal): signal for signal in signals if signal.name}.values():
            if not (name := unique(signal.name)).startswith("$"):
                self._name_fields(name, signal._format)
                flow.names[name] = self._number(signal).word
        flow.enums = dict(sorted(flow.enums.items()))
        for child in flow.children:
            child.name = unique(child.name)
        flow.children.sort(key=lambda child: (len(child.name), child.name))

    def _name_fields(self, name: str, form: Any) -> None:
        """Names a signal's fields, but not the elements of arrays, which are thousands and say little."""
        values = (
            [each[0] for each in form._chunks if not isinstance(each, str)] if type(form) is Format else [form._value]
        )
        if len(values) == 1:
            self._flow.names[name] = word = self._number(values[0]).word
            if isinstance(form, Format.Enum):
                kind = (form._name or "").rpartition(".")[2].strip("_")
                self._flow.enums[name] = {
                    value % (1 << len(word)): _WORD_START.sub("_", f"{kind}_{member}").upper()
                    for value, member in form._variants.items()
                }
        if isinstance(form, Format.Struct):
            for field, inner in form._fields.items():
                self._name_fields(f"{name}.{field}", inner)


def _refusal(node: Any, advice: str) -> Exception:
    return NotImplementedError(f"the exporter takes no {type(node).__name__}, as at {node.src_loc}; {advice}")


def _within(assignment: Assignment, low: int, high: int) -> Assignment | None:
    """What it assigns of the bits from `low` up to `high`, counted from `low`."""
    path, start, value = assignment
    part = value[max(0, low - start) : max(0, high - start)]
    return Assignment(path, max(0, start - low), part) if part else None


def _spans(assignments: list[Assignment]) -> Iterator[tuple[int, int]]:
    """The runs of bits that are assigned."""
    places = sorted({place for _, start, value in assignments for place in range(start, start + len(value))})
    for _, run in groupby(enumerate(places), lambda at: at[1] - at[0]):
        span = [place for _, place in run]
        yield span[0], span[-1] + 1
