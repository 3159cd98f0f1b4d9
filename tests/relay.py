"""A TCP relay on loopback, whose connections can fall silent and whose target can move."""

import contextlib
import socket
import threading


class Relay(contextlib.ExitStack):
    def __init__(self, target):
        super().__init__()
        self.target, self._era = target, 0
        self._listener = self.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.callback(self._listener.shutdown, socket.SHUT_RDWR)
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def silence(self):
        """Open connections carry nothing more, and are not closed. New ones work."""
        self._era += 1

    def _accept(self):
        with contextlib.suppress(OSError):
            while near := self.enter_context(self._listener.accept()[0]):
                port = int(self.target.rpartition(":")[2])
                far = self.enter_context(socket.create_connection(("127.0.0.1", port)))
                for ends in ((near, far), (far, near)):
                    threading.Thread(
                        target=self._copy, args=(*ends, self._era), daemon=True
                    ).start()

    def _copy(self, source, sink, era):
        with contextlib.suppress(OSError):
            while (data := source.recv(1 << 16)) and era == self._era:
                sink.sendall(data)
