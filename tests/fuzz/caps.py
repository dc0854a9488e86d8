"""A cap on memory, under which a large allocation is a MemoryError even if its pages are never touched."""

import resource
from contextlib import contextmanager

import psutil


@contextmanager
def memory_cap(more_bytes):
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + more_bytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)
