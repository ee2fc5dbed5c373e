"""A label that a file stores as an index, with the name that the file gives that index."""

from typing import Self


class ClassLabel(int):
    name: str

    def __new__(cls, index: int, name: str) -> Self:
        label = super().__new__(cls, index)
        label.name = name
        return label
