"""Stopping promptly on Ctrl-C, SIGTERM or a closed terminal."""

import contextlib
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator

GRACE_SECONDS = 0.5
SAVING_SECONDS = 0.01  # more, for each run of a group


@contextlib.contextmanager
def stop_on_signals(overdue: Callable[[], None] = lambda: None) -> Iterator[threading.Event]:
    """Set the event on a signal, and call `overdue` if the block has not ended soon after.

    Python runs a handler only between bytecodes, never during a kernel or a compile. The wake-up
    socket is written at once, so a second thread can keep the deadline. The handler writes it too,
    as an environment that runs asyncio takes the wake-up socket away.
    """
    stopping, ended = threading.Event(), threading.Event()
    if threading.current_thread() is not threading.main_thread():  # no other may have handlers
        yield stopping
        return
    numbers = [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
        numbers.append(signal.SIGHUP)
    receiver, sender = socket.socketpair()
    sender.setblocking(False)
    receiver.setblocking(True)  # whatever socket.setdefaulttimeout was given

    def watch() -> None:
        with receiver:
            while received := receiver.recv(1):
                if received[0] in numbers and not stopping.is_set():
                    stopping.set()
                    if not ended.wait(GRACE_SECONDS):
                        overdue()

    def wake(number: int, _: object) -> None:
        sender.send(bytes([number]))

    threading.Thread(target=watch, name="pgterm-signals", daemon=True).start()
    previous_socket = signal.set_wakeup_fd(sender.fileno(), warn_on_full_buffer=False)
    previous = {number: signal.signal(number, wake) for number in numbers}

    def restore() -> None:
        if not ended.is_set():
            ended.set()
            for number, handler in previous.items():
                signal.signal(number, handler)
            signal.set_wakeup_fd(previous_socket)

    if sys.platform != "win32":  # an environment's own workers must not take signals for the run
        os.register_at_fork(after_in_child=restore)
    try:
        yield stopping
    finally:
        restore()
        sender.close()
