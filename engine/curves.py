"""The parameters of the elliptic curves that the kernels support."""

from dataclasses import dataclass, replace

SCALAR_BYTES = 32
SCALAR_WORDS = 4


@dataclass(frozen=True)
class Field:
    """A field of scalars."""

    type: str
    """Its name in kernels/curves.hpp."""
    order: int
    generator: int
    """Its powers give the roots of unity, and so the order of a key's rows."""

    def montgomery(self, value: int) -> int:
        return (value << 8 * SCALAR_BYTES) % self.order

    def inverse(self, value: int) -> int:
        return pow(value, -1, self.order)

    def root_of_unity(self, size: int) -> int:
        if (self.order - 1) % size:
            raise ValueError(f"the field has no domain of {size} points")
        return pow(self.generator, (self.order - 1) // size, self.order)


@dataclass(frozen=True)
class Group:
    """The points of y² = x³ + b. Values are encoded as in key files: big-endian, x then y."""

    type: str
    """The name of its field of coordinates in kernels/curves.hpp."""
    degree: int
    """The extension degree of that field: 1 for G1, and 2 for G2."""
    b: bytes
    generator: bytes

    @property
    def identity(self) -> bytes:
        return b"\x40".ljust(self.point_bytes, b"\0")

    @property
    def point_bytes(self) -> int:
        return len(self.generator)

    @property
    def point_words(self) -> int:
        return self.point_bytes // 8


@dataclass(frozen=True)
class Curve:
    """A pairing-friendly curve: its two groups, and their field of scalars."""

    name: str
    """The curve's name as snarkjs spells it."""
    modulus: int
    """The prime of the field that the coordinates are in."""
    scalars: Field
    g1: Group
    g2: Group


BLS12_381 = Curve(
    "bls12381",
    0x1A0111EA397FE69A4B1BA7B6434BACD764774B84F38512BF6730D2A0F6B0F6241EABFFFEB153FFFFB9FEFFFFFFFFAAAB,
    Field("bls12_381::Fr", 0x73EDA753299D7D483339D80809A1D80553BDA402FFFE5BFEFFFFFFFF00000001, 7),
    Group(
        "bls12_381::Fq",
        degree=1,
        b=(4).to_bytes(48),
        generator=bytes.fromhex(
            "17f1d3a73197d7942695638c4fa9ac0fc3688c4f9774b905a14e3a3f171bac586c55e83ff97a1aeffb3af00adb22c6bb"
            "08b3f481e3aaa0f1a09e30ed741d8ae4fcf5e095d5d00af600db18cb2c04b3edd03cc744a2888ae40caa232946c5e7e1"
        ),
    ),
    Group(
        "bls12_381::Fq2",
        degree=2,
        b=(4).to_bytes(48) * 2,
        generator=bytes.fromhex(
            "13e02b6052719f607dacd3a088274f65596bd0d09920b61ab5da61bbdc7f5049334cf11213945d57e5ac7d055d042b7e"
            "024aa2b2f08f0a91260805272dc51051c6e47ad4fa403b02b4510b647ae3d1770bac0326a805bbefd48056c8c121bdb8"
            "0606c4a02ea734cc32acd2b02bc28b99cb3e287e85a763af267492ab572e99ab3f370d275cec1da1aaa9075ff05f79be"
            "0ce5d527727d6e118cc9cdc6da2e351aadfd9baa8cbdd3a76d429a695160d12c923ac9cc3baca289e193548608b82801"
        ),
    ),
)

BN254 = Curve(
    "bn128",
    0x30644E72E131A029B85045B68181585D97816A916871CA8D3C208C16D87CFD47,
    Field("bn254::Fr", 0x30644E72E131A029B85045B68181585D2833E84879B9709143E1F593F0000001, 5),
    Group("bn254::Fq", degree=1, b=(3).to_bytes(32), generator=(1).to_bytes(32) + (2).to_bytes(32)),
    Group(
        "bn254::Fq2",
        degree=2,
        b=bytes.fromhex(
            "009713b03af0fed4cd2cafadeed8fdf4a74fa084e52d1852e4a2bd0685c315d2"
            "2b149d40ceb8aaae81be18991be06ac3b5b4c5e559dbefa33267e6dc24a138e5"
        ),
        generator=bytes.fromhex(
            "198e9393920d483a7260bfb731fb5d25f1aa493335a9e71297e485b7aef312c2"
            "1800deef121f1e76426a00665e5c4479674322d4f75edadd46debd5cd992f6ed"
            "090689d0585ff075ec9e99ad690c3395bc4b313370b38ef355acdadcd122975b"
            "12c85ea5db8c6deb4aab71808dcb408fe3d1e7690c43d37b4ce6cc0166fa7daa"
        ),
    ),
)

CURVES = (BLS12_381, BN254)


def curve_of(field: Field) -> Curve:
    """The curve with these scalars, and their choice of generator."""
    return next(replace(curve, scalars=field) for curve in CURVES if curve.scalars.type == field.type)
