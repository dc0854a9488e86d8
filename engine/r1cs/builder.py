"""Building a circuit out of blocks: gadgets that are traced once, and placed wherever they are called."""

import functools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from engine.curves import Field
from engine.r1cs.circuit import A, B, Batch, Circuit, Instances
from engine.r1cs.matrix import to_blocks
from engine.r1cs.template import Coefficients, Template, Tracer
from engine.r1cs.wires import (
    FLAGS,
    ONE,
    WIDE,
    Bit,
    Indices,
    Number,
    Wire,
    bit_at,
    is_constant,
    number_at,
    place_of,
    ranks,
    to_members,
)

P = ParamSpec("P")
R = TypeVar("R")
Nested = Any
"""A wire, a sequence of wires, or None."""

PUBLIC = "public"
"""The name under which a witness is given its public inputs, the constant left out."""


class Builder:
    """Collects a circuit's wires and blocks. Wires and rows are numbered in the order of the calls."""

    def __init__(self, field: Field, inputs: int) -> None:
        """`inputs` counts the constant one. Auxiliaries are numbered after them."""
        self._coefficients = Coefficients(field)
        self._inputs = self._wires = inputs
        self._rows = 0
        self._templates: list[Template] = []
        self._traced: dict[Hashable, tuple[int, Nested]] = {}
        self._placed: list[tuple[int, int, int, int]] = []
        self._ports: list[int] = []
        self._given_bits: dict[str, list[int]] = defaultdict(list)
        self._given_numbers: dict[str, list[int]] = defaultdict(list)
        self._watched: dict[str, list[int]] = defaultdict(list)

    def public(self) -> Number:
        """The next public input."""
        given = self._given_numbers[PUBLIC]
        given.append(len(given) + 1)
        return number_at(given[-1])

    def bits(self, name: str, count: int) -> list[Bit]:
        """Unconstrained wires that take the next of the bits given under `name`."""
        return [bit_at(place) for place in self._allocate(self._given_bits[name], count)]

    def numbers(self, name: str, count: int) -> list[Number]:
        """Wires that take the next of the numbers given under `name`."""
        return [number_at(place) for place in self._allocate(self._given_numbers[name], count)]

    def number(self, name: str) -> Number:
        return self.numbers(name, 1)[0]

    def watch(self, name: str, *numbers: Number) -> None:
        """Records wires under `name`, so that their values can be read from a witness and checked."""
        self._watched[name] += map(place_of, numbers)

    def place(self, gadget: Callable[..., R], arguments: Sequence[Nested], options: dict[str, Any]) -> R:
        """Adds an instance of the gadget, which is traced only if no call so far was of this form."""
        forms = tuple(_map(argument, _form) for argument in arguments)
        key = (gadget, repr(forms), *options.items())
        if key not in self._traced:
            self._traced[key] = self._trace(gadget, arguments, options)
        number, results = self._traced[key]
        template = self._templates[number]
        ports = [0, *(place_of(wire) for wire in _variables(arguments))]
        shift = self._wires - template.ports
        self._placed.append((number, self._rows, self._wires, len(self._ports)))
        self._ports += ports
        self._rows += template.rows
        self._wires += template.own

        def outside(wire: int) -> int:
            column = place_of(wire)
            return (ports[column] if column < template.ports else column + shift) << 2 | wire & FLAGS

        return cast(R, _map(results, outside))

    def finish(self) -> Circuit:
        public = self._given_numbers[PUBLIC]
        if len(public) + 1 != self._inputs:
            raise ValueError(f"{self._inputs} inputs were declared and {len(public) + 1} used")
        for wire in [ONE, *map(number_at, public)]:
            self.place(_input_row, [wire], {})
        template, first_row, first_own, first_port = np.array(self._placed, np.uint32).T.copy()
        instances = Instances(template, first_row, first_own, first_port, np.array(self._ports, np.uint32))
        is_wide = self._spread(instances, lambda t: np.pad(t.own_is_wide, (t.ports, 0)))
        for places in self._given_numbers.values():
            is_wide[places] = True
        wide = to_members(is_wide)
        is_aux = np.ones(self._wires, np.bool_)
        is_aux[: self._inputs] = False
        return Circuit(
            field=self._coefficients.field,
            rows=self._rows,
            inputs=self._inputs,
            wires=self._wires,
            templates=self._templates,
            coefficients=self._coefficients.table(),
            instances=instances,
            batches=self._schedule(instances),
            cuts=self._cuts(instances),
            wide=wide,
            wide_places=np.flatnonzero(is_wide).astype(np.uint32),
            queries={
                "l": to_members(is_aux),
                "a": to_members(self._spread(instances, lambda t: _columns_used(t, A))),
                "b": to_members(self._spread(instances, lambda t: _columns_used(t, B))),
            },
            given_bits=_arrays(self._given_bits),
            given_numbers={name: ranks(wide, at) for name, at in _arrays(self._given_numbers).items()},
            watched={name: ranks(wide, at) for name, at in _arrays(self._watched).items()},
        )

    def _allocate(self, given: list[int], count: int) -> range:
        places = range(self._wires, self._wires + count)
        given += places
        self._wires += count
        return places

    def _trace(
        self, gadget: Callable[..., Nested], arguments: Sequence[Nested], options: dict[str, Any]
    ) -> tuple[int, Nested]:
        port_is_wide = [False]

        def inside(wire: int) -> int:
            if is_constant(wire):
                return wire
            port_is_wide.append(bool(wire & WIDE))
            return len(port_is_wide) - 1 << 2 | wire & FLAGS

        ports = [_map(argument, inside) for argument in arguments]
        tracer = Tracer(self._coefficients, port_is_wide)
        results = gadget(tracer, *ports, **options)
        self._templates.append(tracer.template())
        return len(self._templates) - 1, results

    def _spread(
        self, instances: Instances, marks: Callable[[Template], NDArray[np.bool_]]
    ) -> NDArray[np.bool_]:
        """Marks the wires whose column is marked in any instance."""
        marked = np.zeros(self._wires, np.bool_)
        by_template = [marks(template) for template in self._templates]
        for number, _, first_own, first_port in self._placed:
            template, columns = self._templates[number], by_template[number]
            marked[first_own : first_own + template.own] |= columns[template.ports :]
            marked[instances.ports[first_port : first_port + template.ports][columns[: template.ports]]] = (
                True
            )
        return marked

    def _schedule(self, instances: Instances) -> list[Batch]:
        """Groups the instances into batches, each of which needs only the results of earlier ones.

        An instance that computes any wire is one level above the highest of the wires that it reads.
        """
        level_of_wire = np.zeros(self._wires, np.uint16)
        batches: dict[tuple[int, int], list[int]] = defaultdict(list)
        for instance, (number, _, first_own, first_port) in enumerate(self._placed):
            template = self._templates[number]
            if template.own:
                level = (
                    int(level_of_wire[instances.ports[first_port : first_port + template.ports]].max()) + 1
                )
                level_of_wire[first_own : first_own + template.own] = level
                batches[level, number].append(instance)
        return [
            Batch(
                number,
                to_blocks(
                    first_output=0,
                    rows=0,
                    first_row=0,
                    first_port=instances.first_port[members],
                    ports=self._templates[number].ports,
                    first_own=instances.first_own[members],
                ),
            )
            for (_, number), members in sorted(batches.items())
        ]

    def _cuts(self, instances: Instances) -> Indices:
        """The first own wire of each instance from which on none reads a wire computed before it."""
        owns = np.array([template.own for template in self._templates], np.uint32)[instances.template]
        firsts = instances.first_own[owns > 0]
        is_computed = self._spread(instances, lambda t: np.arange(t.ports + t.own) >= t.ports)
        read = np.where(is_computed[instances.ports], instances.ports, self._wires)
        earliest = np.minimum.reduceat(read, instances.first_port)[owns > 0]
        from_here_on = np.minimum.accumulate(earliest[::-1])[::-1]
        return np.append(np.uint32(0), firsts[from_here_on >= firsts])


def block(gadget: Callable[Concatenate[Tracer, P], R]) -> Callable[Concatenate[Builder, P], R]:
    """Makes a gadget a unit of a circuit. Wires go by position, and hashable options by keyword."""

    @functools.wraps(gadget)
    def place(builder: Builder, /, *arguments: P.args, **options: P.kwargs) -> R:
        return builder.place(gadget, arguments, options)

    return place


def _input_row(t: Tracer, wire: Wire) -> None:
    """Adds the row input · 0 = 0, which makes the inputs' polynomials independent, as Groth16 needs."""
    t.constrain([(1, wire)], [], [])


def _form(wire: int) -> int:
    """What a gadget's rows may depend on in a wire: which constant it is, or else its flags."""
    return -1 - wire if is_constant(wire) else wire & FLAGS


def _map(wires: Nested, change: Callable[[int], int]) -> Nested:
    if wires is None:
        return None
    return change(wires) if isinstance(wires, int) else [change(wire) for wire in wires]


def _variables(arguments: Sequence[Nested]) -> Iterator[int]:
    for argument in arguments:
        for wire in [argument] if isinstance(argument, int) else argument:
            if not is_constant(wire):
                yield wire


def _columns_used(template: Template, which: int) -> NDArray[np.bool_]:
    return np.bincount(template.matrices[which].terms[:, 0], minlength=template.ports + template.own) > 0


def _arrays(lists: dict[str, list[int]]) -> dict[str, Indices]:
    return {name: np.array(places, np.uint32) for name, places in lists.items() if places}
