"""The circuit as polynomials: row i is the domain's point ω^i."""

from engine.backends.base import Backend, LoadedMatrix, Twiddles, Vector
from engine.backends.device import Array
from engine.r1cs.circuit import Circuit
from engine.r1cs.matrix import Matrix, summing


def load_matrix(backend: Backend, matrix: Matrix) -> LoadedMatrix:
    put, rows = backend.put, matrix.sparse
    return LoadedMatrix(
        put(matrix.blocks), put(matrix.ports), put(rows.starts), put(rows.terms), put(matrix.coefficients)
    )


def quotient(backend: Backend, twiddles: Twiddles, a: Array, b: Array) -> Array:
    """The coefficients of h = (a · b − c) / (X^n − 1), from the rows' values of A and B, which are used up.

    Write a · b as low + X^n · high. For a satisfying witness c is its remainder, low + high, so h is high
    and C is never evaluated. Modulo X^n + 1 the product is low − high, and the difference gives h.
    """
    size, c = len(a), _multiply_on_coset(backend, twiddles, a, b)
    backend.ntt(a, twiddles, inverse=True, coset=True)
    # Each inverse transform left a factor of n: one in c, and three in a.
    inverse = backend.field.inverse
    backend.combine(a, inverse(2 * size), c, -inverse(2 * size**3), a)
    return a[: size - 1]


def numerator_on_coset(backend: Backend, twiddles: Twiddles, a: Array, b: Array) -> Array:
    """As `quotient`, for snarkjs's keys: a · b − c at the odd powers of a 2n-th root of 1, in order."""
    size, c = len(a), _multiply_on_coset(backend, twiddles, a, b)
    backend.ntt(c, twiddles, coset=True)
    backend.combine(a, backend.field.inverse(size**2), a, -backend.field.inverse(size), c)
    backend.bit_reverse(a)
    return a


def _multiply_on_coset(backend: Backend, twiddles: Twiddles, a: Array, b: Array) -> Array:
    """Leaves n² · a · b on the coset in `a`, and gives the coefficients of n · c."""
    for rows in (a, b):
        backend.bit_reverse(rows)
    c = backend.scalars(len(a))
    backend.multiply(c, a, b)
    backend.ntt(c, twiddles, inverse=True)
    for values in (a, b):
        backend.ntt(values, twiddles, inverse=True)
        backend.ntt(values, twiddles, coset=True)
    backend.multiply(a, a, b)
    return c


def lagrange_basis(backend: Backend, size: int, point: int) -> Array:
    """The value at `point` of each row's Lagrange polynomial, Σ (point / ω^i)^j / n over j < n."""
    # Counted down from j = n − 1, the sum is a forward transform, short of a factor of ω^i.
    field = backend.field
    basis = backend.powers(
        field.inverse(point), size, pow(point, size - 1, field.order) * field.inverse(size)
    )
    backend.ntt(basis, backend.twiddles(size))
    backend.bit_reverse(basis)
    backend.multiply(basis, basis, backend.powers(field.root_of_unity(size), size))
    return basis


def load_ports(backend: Backend, circuit: Circuit) -> LoadedMatrix:
    """The matrix that adds what each port receives into its wire."""
    return load_matrix(backend, summing(circuit.instances.ports, circuit.coefficients))


def weigh_columns(
    backend: Backend,
    circuit: Circuit,
    to_wires: LoadedMatrix,
    which: int,
    weights: Array,
    add_to: Array = None,
) -> Array:
    """For each wire, its coefficients in A, B or C, summed with a weight for each row."""
    to_own, to_ports = (load_matrix(backend, part) for part in circuit.transposed(which))
    at_ports = backend.apply(to_ports, Vector(weights), len(circuit.instances.ports))
    total = backend.apply(to_wires, Vector(at_ports), circuit.wires, add_to)
    return backend.apply(to_own, Vector(weights), circuit.wires, total)
