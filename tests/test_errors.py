import subprocess
import sys

from engine.errors import Blame, as_cuzk_error, blame

WITHOUT_MEMORY = """
import resource
from engine.errors import as_cuzk_error, blame

used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**19, resource.RLIM_INFINITY))
try:
    import engine._native
except ImportError as error:
    print(blame(as_cuzk_error(error)).name)
"""


def test_a_library_that_finds_no_memory_is_a_fault_of_the_host():
    assert subprocess.check_output([sys.executable, "-c", WITHOUT_MEMORY], text=True) == "HOST\n"


def test_a_name_that_cannot_be_imported_is_a_bug():
    assert blame(as_cuzk_error(ImportError("cannot import name", path=__file__))) == Blame.CUZK
