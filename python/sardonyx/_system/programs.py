"""Starting other programs, and switching their native code to Sardonyx."""

import sys

if sys.platform == "win32":
    from sardonyx._system.windows import programs as _programs
else:
    from sardonyx._system.posix import programs as _programs

#: Runs a command in this process's stead. It returns only by raising StartError.
become = _programs.become
#: Runs a command to its end, as if the shell had started it, and measures it.
launch = _programs.launch
#: Ends this process as one with that status has ended.
end_alike = _programs.end_alike
how_it_ended = _programs.how_it_ended

#: What to set on top of an environment for native code to get Sardonyx, or to be observed on its own runtime.
redirecting_variables = _programs.redirecting_variables
observing_variables = _programs.observing_variables
#: Why a command would keep ONNX Runtime without a word, and what to do; None if it would not.
why_not_switched = _programs.why_not_switched

#: Starts a process that removes a folder once its input is closed, as it is when this process is killed.
start_remover = _programs.start_remover
#: Whether a pipe has bytes or its end to read. It waits a moment for them.
is_readable = _programs.is_readable
#: A word as the user would type it.
quoted = _programs.quoted
#: This process's arguments, with the files in place of each pattern that the shell has left to it.
with_wildcards_expanded = _programs.with_wildcards_expanded
