"""A script that starts a command, passes signals on to it, and tells how it ended.

Linux counts the memory of the process that starts a program in that program's peak, so this one stays small.
Its arguments are two pipes. The first brings the command and then a signal's number in each byte; when it
closes, the command is killed.
"""

import _thread
import io
import marshal
import os
import signal
import sys
import time

assert sys.platform != "win32"


def _pass_signals_on(orders: io.BufferedReader, child: int) -> None:
    while numbers := orders.read(1):
        os.kill(child, numbers[0])
    os.kill(child, signal.SIGKILL)


def _supervise(orders: int, replies: int) -> None:
    os.set_inheritable(orders, False)
    os.set_inheritable(replies, False)
    ordered = os.fdopen(orders, "rb")
    command, environment, restored = marshal.load(ordered)
    for number in restored:
        signal.signal(number, signal.SIG_IGN)
    start = time.perf_counter()
    try:
        child = os.posix_spawnp(command[0], command, environment, setsigdef=restored)
    except OSError as error:
        os.write(replies, marshal.dumps(error.errno))
        return
    _thread.start_new_thread(_pass_signals_on, (ordered, child))
    _, status, usage = os.wait4(child, 0)
    seconds, cpu_seconds = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    os.write(
        replies, marshal.dumps((os.waitstatus_to_exitcode(status), seconds, cpu_seconds, usage.ru_maxrss))
    )


if __name__ == "__main__":
    _supervise(*map(int, sys.argv[1:]))
    os._exit(0)  # The other thread is in the middle of a read.
