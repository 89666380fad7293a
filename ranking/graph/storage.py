"""Saving and loading a part of the graph. Each field of its dataclass is an array, an `IdMap` or an `Adjacency`."""

from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from kithrec.model.bundle import Arrays, load_arrays, save_arrays
from kithrec.ranking.graph.adjacency import Adjacency
from kithrec.ranking.graph.id_map import IdMap


def list_arrays(part: Any) -> Iterator[tuple[str, Arrays]]:
    """Yield the part's arrays by subdirectory."""
    for field in fields(part):
        value = getattr(part, field.name)
        yield (
            (field.name, value.arrays)
            if isinstance(value, IdMap | Adjacency)
            else ("", {field.name: np.asarray(value)})
        )


def save_part(part: Any, directory: Path) -> None:
    for subdirectory, arrays in list_arrays(part):
        save_arrays(directory / subdirectory, arrays)


def load_part[Part](part_type: type[Part], directory: Path) -> Part:
    values: dict[str, Any] = load_arrays(directory)
    for name, field_type in part_type.__annotations__.items():
        if field_type in (IdMap, Adjacency):
            values[name] = field_type(load_arrays(directory / name))
    return part_type(**values)
