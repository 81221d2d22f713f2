import os
import resource
import time
from pathlib import Path

from sardonyx._system.posix.usage import status_bytes


def thread_ids():
    return {int(task.name) for task in Path("/proc/self/task").iterdir()}


def cpu_seconds_of(thread):
    return time.clock_gettime(~thread << 3 | 6)  # The clock that pthread_getcpuclockid would give.


def is_asleep(thread):
    return Path(f"/proc/self/task/{thread}/stat").read_text().rpartition(")")[2].split()[0] == "S"


def processors_of(thread=0):
    return os.sched_getaffinity(thread)


def pin_thread(processors):
    os.sched_setaffinity(0, processors)


#: Linux takes the main thread's processors for the process's.
pin_process = pin_thread


def confine(more_bytes, cpu_seconds):
    resource.setrlimit(resource.RLIMIT_CPU, (cpu_seconds,) * 2)
    resource.setrlimit(resource.RLIMIT_AS, (status_bytes("VmSize") + more_bytes,) * 2)
