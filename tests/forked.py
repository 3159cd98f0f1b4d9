"""`phrasebar` commands as real processes, forked from one with its libraries and kernels loaded.

Loading those takes longer than most commands do. The tests of the demo, the deployments and
the faults start commands cold.
"""

import multiprocessing
import os
import resource
import sys

import psutil

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["tests.preloaded"])


class Command(_CONTEXT.Process):
    """It has the methods of Popen that tests use."""

    def __init__(self, arguments, stdout, stderr, env=None, most_bytes=None):
        super().__init__()
        self._settings = (
            list(map(str, arguments)),
            stdout,
            stderr,
            dict(env or os.environ),
            most_bytes,
        )
        for path in (stdout, stderr):
            path.write_bytes(b"")
        self.start()

    def run(self):
        from phrasebar.cli.main import main

        sys.argv[1:], stdout, stderr, env, most_bytes = self._settings
        for descriptor, path in enumerate((stdout, stderr), 1):
            os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND), descriptor)
        os.environ.clear()
        os.environ.update(env)
        if most_bytes:
            most_bytes += psutil.Process().memory_info().data
            resource.setrlimit(resource.RLIMIT_DATA, (most_bytes, most_bytes))
        main()

    def poll(self):
        return self.exitcode

    def send_signal(self, number):
        os.kill(self.pid, number)

    def wait(self, timeout=None):
        self.join(timeout)
        return self.exitcode

    def stop(self):
        self.terminate()
        if self.wait(10) is None:
            self.kill()
