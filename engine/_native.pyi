from collections.abc import Callable
from enum import Enum

class Instructions(Enum):
    PORTABLE = 0
    ADX = 1
    AVX2 = 2
    IFMA = 3

LINE_TABLE_BYTES: int

def set_threads(count: int) -> None: ...
def instructions() -> Instructions: ...
def limit_instructions(most: Instructions) -> Instructions: ...

# The kernels of kernels/cpu/module.cpp, under names such as "ntt<bls12_381::Fr>".
def __getattr__(name: str) -> Callable[..., None]: ...
