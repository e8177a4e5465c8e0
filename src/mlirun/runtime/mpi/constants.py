"""The constants of each implementation's `mpi.h`. The tests compare them with those headers."""

from __future__ import annotations

from mlirun.runtime.mpi.finding import Found
from mlirun.runtime.native import bridge
from mlirun.support.mpi import DATATYPES, ERROR_CLASSES, REDUCTIONS, error_name
from mlirun.support.ranks import MPICH, OPEN_MPI

# MPICH's handles are numbers.
_MPICH = {
    "PROC_NULL": -1, "ANY_SOURCE": -2, "IN_PLACE": -1,
    "COMM_WORLD": 0x44000000, "COMM_SELF": 0x44000001, "ERRORS_RETURN": 0x54000001,
    "BYTE": 0x4C00010D, "C_BOOL": 0x4C00013F, "FLOAT": 0x4C00040A, "DOUBLE": 0x4C00080B,
    "INT8_T": 0x4C000137, "INT16_T": 0x4C000238, "INT32_T": 0x4C000439, "INT64_T": 0x4C00083A,
    "UINT8_T": 0x4C00013B, "UINT16_T": 0x4C00023C, "UINT32_T": 0x4C00043D, "UINT64_T": 0x4C00083E,
    "C_FLOAT_COMPLEX": 0x4C000840, "C_DOUBLE_COMPLEX": 0x4C001041,
    "OP_NULL": 0x18000000, **{x: 0x58000000 + at for at, x in enumerate(REDUCTIONS) if at},
}  # fmt: skip

# Open MPI's are the addresses of these symbols, after the prefix "ompi_mpi_".
_OPEN_MPI_SYMBOLS = {
    **{x: x.lower() for x in ("COMM_WORLD", "COMM_SELF", "ERRORS_RETURN", *DATATYPES)},
    **{x: "op_" + x.lower().removeprefix("op_") for x in REDUCTIONS},
}
_OPEN_MPI = {"PROC_NULL": -2, "ANY_SOURCE": -1, "IN_PLACE": 1}

# In the order of `ERROR_CLASSES`. A class that the implementation lacks has -1.
_CLASS_NUMBERS = {
    MPICH: "0 20 21 12 53 22 46 1 5 23 2 11 52 24 80 27 25 26 8 28 29 31 30 17 16 32 48 47 33 34 36"
    " 37 35 9 15 18 38 76 39 6 40 19 56 49 58 55 57 50 7 41 75 51 42 4 10 14 3 13 43 44 77 45"
    " 1073741823",
    OPEN_MPI: "0 20 21 13 22 23 24 1 5 25 2 12 26 27 -1 30 28 29 9 34 31 32 33 18 17 35 36 37 38 39"
    " 41 42 40 10 16 19 43 74 44 6 45 7 69 46 70 68 71 47 8 48 78 49 50 4 11 15 3 14 51 52 79 53"
    " 92",
}


def constants_of(found: Found) -> dict[str, int]:
    """By their names in C."""
    own = _MPICH
    if found.family == OPEN_MPI:
        symbols = _OPEN_MPI_SYMBOLS.items()
        own = _OPEN_MPI | {x: bridge.address_of(found.library[f"ompi_mpi_{y}"]) for x, y in symbols}
    numbers = map(int, _CLASS_NUMBERS[found.family].split())
    classes = dict(zip(map(error_name, ERROR_CLASSES), numbers, strict=True))
    return {f"MPI_{name}": value for name, value in own.items()} | classes
