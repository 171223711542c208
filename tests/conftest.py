import faulthandler
import os
import signal
import sys
from tempfile import TemporaryDirectory


def pytest_configure(config):
    """CI starts from a cold cache. Elsewhere the usual one makes a second run quick."""
    if os.environ.get("CI") == "true" and "RUNNER_CACHE_DIR" not in os.environ:
        folder = TemporaryDirectory(prefix="runner-cache-")
        os.environ["RUNNER_CACHE_DIR"] = folder.name
        config.add_cleanup(folder.cleanup)


def pytest_sessionstart():
    # A shell's background job ignores Ctrl-C, and so would the processes that tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # On Windows, Unicorn gets its memory through faults that it handles. They are no crashes.
    if sys.platform == "win32":
        faulthandler.disable()
