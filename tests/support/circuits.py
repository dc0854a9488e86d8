"""Looking at compiled circuits with Python integers, without a back end."""

import numpy as np

from engine.curves import BLS12_381
from engine.r1cs.builder import PUBLIC, Builder
from engine.r1cs.gadgets.numbers import add, assert_equal, pack, unpack
from engine.r1cs.gadgets.poseidon import poseidon
from engine.r1cs.witness import solve
from engine.scalars import to_integers, to_scalars

FIELD = BLS12_381.scalars
R = FIELD.order


def every_wire(circuit, witness):
    """The witness as one scalar for each wire."""
    values = np.zeros((circuit.wires, 4), np.uint64)
    values[:, 0] = np.unpackbits(witness.bits.view(np.uint8), bitorder="little")[: circuit.wires]
    values[circuit.wide_places] = witness.numbers
    return values


def rows(circuit, first=0, end=None):
    """Each row from `first` up to `end`, as A, B and C from wire to coefficient."""
    coefficients, at = to_integers(circuit.coefficients[0::2]), circuit.instances
    end = circuit.rows if end is None else min(end, circuit.rows)
    for row in range(first, end):
        i = np.searchsorted(at.first_row, row, "right") - 1
        template, local = circuit.templates[at.template[i]], row - at.first_row[i]
        sums = [{}, {}, {}]
        for total, matrix in zip(sums, template.matrices, strict=True):
            for column, k in matrix.terms[matrix.starts[local] : matrix.starts[local + 1]].tolist():
                own = column - template.ports
                wire = int(at.ports[at.first_port[i] + column] if own < 0 else at.first_own[i] + own)
                total[wire] = (total.get(wire, 0) + coefficients[k]) % R
        yield sums


def unsatisfied_rows(circuit, witness):
    values = to_integers(every_wire(circuit, witness))
    totals = ([sum(k * values[wire] for wire, k in terms.items()) for terms in row] for row in rows(circuit))
    return [number for number, (a, b, c) in enumerate(totals) if (a * b - c) % R]


def _powers(n):
    base = pow(n, 1_000_003, R) + 1
    tables = [[1], [1]]
    for table, step in zip(tables, (base, pow(base, 2**16, R)), strict=True):
        for _ in range(2**16):
            table.append(table[-1] * step % R)
    return lambda i: tables[0][i & 0xFFFF] * tables[1][i >> 16] % R


def fingerprint(circuit):
    """What `reference fingerprint` prints: see tests/reference/src/systems.rs."""
    x, y, z = map(_powers, (3, 5, 7))
    coefficients, at = to_integers(circuit.coefficients[0::2]), circuit.instances

    def by_column(template, matrix):
        columns = [0] * (template.ports + template.own)
        row_of_term = np.repeat(np.arange(template.rows), np.diff(matrix.starts)).tolist()
        for row, (column, k) in zip(row_of_term, matrix.terms.tolist(), strict=True):
            columns[column] += coefficients[k] * x(row)
        own = sum(total * y(i) for i, total in enumerate(columns[template.ports :]))
        return [total % R for total in columns[: template.ports]], own % R

    folded = [[by_column(template, matrix) for matrix in template.matrices] for template in circuit.templates]
    totals = [0, 0, 0]
    for number, row, own, port in np.stack(
        [at.template, at.first_row, at.first_own, at.first_port], 1
    ).tolist():
        wires = at.ports[port : port + circuit.templates[number].ports].tolist()
        weights = [z(wire) if wire < circuit.inputs else y(wire - circuit.inputs) for wire in wires]
        for which, (at_ports, at_own) in enumerate(folded[number]):
            inner = sum(map(int.__mul__, at_ports, weights)) + at_own * y(own - circuit.inputs)
            totals[which] += inner % R * x(row)
    counts = circuit.counts()
    return {name: counts[name] for name in ("rows", "inputs", "aux", "a", "b")} | {
        "fingerprints": [f"{total % R:064x}" for total in totals]
    }


def small_circuit():
    """A few hundred rows of both kinds of wire: the hash of a secret's low half plus itself."""
    c = Builder(FIELD, inputs=2)
    secret = c.number("secret")
    digest = poseidon(c, [add(c, pack(c, unpack(c, secret)[:128]), secret), secret])
    c.watch("digest", digest)
    assert_equal(c, digest, c.public())
    return c.finish()


def small_witness(circuit, secret):
    """The witness and its public inputs."""
    given = {"secret": to_scalars([secret]), PUBLIC: to_scalars([0])}
    given[PUBLIC] = solve(circuit, {}, given).numbers[circuit.watched["digest"]]
    return solve(circuit, {}, given), to_integers(given[PUBLIC])
