"""A TCP proxy on loopback that holds each byte for a while, in both directions."""

import contextlib
import queue
import socket
import threading
import time


@contextlib.contextmanager
def slow_proxy(port, round_trip):
    def in_thread(work, *arguments):
        def quietly():
            with contextlib.suppress(OSError):
                work(*arguments)

        threading.Thread(target=quietly, daemon=True).start()

    def read(source, line):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                line.put((time.monotonic() + round_trip / 2, data))
        line.put((0, b""))

    def write(sink, line):
        with sink:
            while (item := line.get())[1]:
                time.sleep(max(item[0] - time.monotonic(), 0))
                sink.sendall(item[1])
            sink.shutdown(socket.SHUT_RDWR)

    def accept():
        while near := listener.accept()[0]:
            try:
                far = socket.create_connection(("127.0.0.1", port))
            except OSError:
                near.close()
                continue
            for source, sink in ((near, far), (far, near)):
                sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                in_thread(read, source, line := queue.SimpleQueue())
                in_thread(write, sink, line)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        in_thread(accept)
        yield listener.getsockname()[1]
        listener.shutdown(socket.SHUT_RDWR)
