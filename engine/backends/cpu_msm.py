"""How the host's MSM is cut into tasks, for the CPU back end and for BN254's verifier."""

from engine.backends.sizes import ceil_div, count_windows

# A bucket is added to its row and to its column, and wider windows miss the cache more often.
_BUCKET_COST = 2
_WIDEST_WINDOW = 17
# A thread takes several windows together until they have this many points, to fill its batches of additions.
_LEAST_POINTS = 2**16
# One thread is quicker by tables up to about twice as many points, but from here on more threads would help.
_LONGEST_SHORT = 128
MOST_BUCKETS = 1 << _WIDEST_WINDOW - 1


def choose_msm(count: int, threads: int) -> tuple[str, tuple[int, ...]]:
    """The kernel for an MSM, and the arguments that follow its count.

    Those of a long one are its windows, the groups that they are taken in, and the pieces of its scalars.
    """
    if count <= _LONGEST_SHORT:
        return "short_msm", ()
    pieces = min(ceil_div(threads, 16), count // _LEAST_POINTS + 1)
    windows = count_windows(count // pieces, _BUCKET_COST, _WIDEST_WINDOW)
    rounds = max(1, count * windows // (_LEAST_POINTS * threads))
    return "msm", (windows, min(windows, rounds * threads), pieces)
