import sys

SIGNAL_WITHIN_A_FINALIZER = """
import signal, time, weakref
from mcp_oauth_tools import interrupts

interrupts.catch_signals()
try:
    garbage = set()
    reference = weakref.ref(garbage, lambda _: signal.raise_signal(signal.SIGTERM))
    del garbage
    time.sleep(30)
except interrupts.Stopped as stop:
    print(stop.number)
"""


def test_a_signal_that_lands_in_a_finalizer_still_stops_the_program(home):
    result = home.run("-c", SIGNAL_WITHIN_A_FINALIZER, program=[sys.executable])
    assert (result.out, result.err) == ("15\n", "")
