"""Pausing garbage collection leaves the host program's collector as it was."""

import gc
import weakref

from dynaware.importing import collection_paused


class Cycle:
    def __init__(self):
        self.itself = self


def test_garbage_from_before_and_during_a_pause_is_still_collected():
    before = weakref.ref(Cycle())
    with collection_paused():
        during = weakref.ref(Cycle())
    gc.collect()
    assert gc.isenabled() and before() is None and during() is None


def test_what_the_host_froze_stays_frozen():
    gc.freeze()
    try:
        with collection_paused():
            pass
        assert gc.get_freeze_count() > 0
    finally:
        gc.unfreeze()
