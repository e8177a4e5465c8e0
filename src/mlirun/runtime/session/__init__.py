"""One thread's run of a program: its memory, modules, output and interrupts."""
