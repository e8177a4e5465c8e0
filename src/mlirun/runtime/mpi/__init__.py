"""The user's MPI, behind calls that are the same for every implementation.

`finding.py` loads the library, `constants.py` has its numbers, and `linking.py` joins it to the
native code: `calls.ll` makes the calls, and `messages.ll` moves their data. Python runs only to
start MPI, and to report a failure.
"""
