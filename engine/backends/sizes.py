"""The arithmetic of sizes, by which every back end divides its work."""

import functools

from engine.curves import SCALAR_BYTES

SCALAR_BITS = 8 * SCALAR_BYTES


@functools.lru_cache
def count_windows(count: int, bucket_cost: float, widest: int) -> int:
    """The cheapest split of the scalars, where a bucket costs as much as `bucket_cost` points."""

    def cost(windows: int) -> float:
        width, wider = divmod(SCALAR_BITS, windows)
        return windows * count + bucket_cost * (windows + wider << width - 1)

    return min(range(ceil_div(SCALAR_BITS, widest), SCALAR_BITS // 4 + 1), key=cost)


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def log2(size: int) -> int:
    if size.bit_count() != 1:
        raise ValueError(f"{size} is not a power of two")
    return size.bit_length() - 1
