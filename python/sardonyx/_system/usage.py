"""What this process and the machine use of memory and processors."""

import sys

if sys.platform == "win32":
    from sardonyx._system.windows import usage as _usage
else:
    from sardonyx._system.posix import usage as _usage

#: Longer than the steps in which the system counts other threads' time.
TICK_SECONDS = _usage.TICK_SECONDS
#: How many processors this process may use.
processor_count = _usage.processor_count
#: The time that those have worked, for anyone, since some moment in the past. 0 if unknown.
busy_seconds = _usage.busy_seconds

#: Both give None where the system does not tell.
resident_bytes = _usage.resident_bytes
peak_resident_bytes = _usage.peak_resident_bytes
#: Lowers the peak to the present size, if the system can.
reset_peak = _usage.reset_peak
