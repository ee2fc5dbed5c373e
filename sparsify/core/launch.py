"""What torchrun, `accelerate launch` or mpirun tell a process about its peers. accelerate would import torch."""

import os


def launched_processes() -> int:
    return _first_number("WORLD_SIZE", "PMI_SIZE", "OMPI_COMM_WORLD_SIZE") or 1


def is_first_process() -> bool:
    return launched_processes() == 1 or not _first_number("RANK", "PMI_RANK", "OMPI_COMM_WORLD_RANK")


def _first_number(*names: str) -> int | None:
    return next((int(os.environ[name]) for name in names if os.environ.get(name, "").isdecimal()), None)
