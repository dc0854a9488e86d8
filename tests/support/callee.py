"""An object for a worker process to hold, in tests of the calls themselves."""

import gc
import threading
import time
import weakref

from engine.cores import share_out
from engine.errors import InputError, about


def refuse(data):
    raise InputError("is refused")


def refuse_by_name(data):
    with about("the input"):
        refuse(data)


def refuse_for_a_cause_that_holds_it(data):
    try:
        raise ValueError(data)
    except ValueError:
        raise InputError("is refused") from None


def refuse_on_all_cores(data):
    with about("the input"):
        share_out(lambda part: refuse(data[part]), len(data), 1)


class Callee:
    def __init__(self):
        gc.disable()
        self._notes, self._inputs, self._barrier = [], [], None

    def echo(self, value):
        return value

    def note(self, value, seconds=0):
        time.sleep(seconds)
        self._notes.append(value)

    def notes(self):
        return list(self._notes)

    def expect(self, count):
        self._barrier = threading.Barrier(count)

    def meet(self):
        """Returns only once all the expected calls are running."""
        return self._barrier.wait(60)

    def break_up(self):
        self._barrier.abort()

    def threads(self):
        return threading.active_count()

    def refuse_threads(self):
        def start(thread):
            raise RuntimeError("can't start new thread")

        threading.Thread.start = start

    def run_on(self, work, data):
        self._inputs.append(weakref.ref(data))
        work(data)

    def inputs_held(self):
        return sum(each() is not None for each in self._inputs)
