from dataclasses import replace
from typing import Annotated, NamedTuple

import pytest

from kithrec.store.records import BLOCKS, ITEMS
from kithrec.store.records.declaration import Field

USER_ID, FLAG = Annotated[str, Field("user_id")], Annotated[bool, Field("flag")]


@pytest.mark.parametrize(
    ("kind", "annotations", "message"),
    [
        (ITEMS, {"user_id": USER_ID, "flag": FLAG, "author_id": USER_ID}, "ids must come first"),
        (ITEMS, {"user_id": USER_ID, "body": Annotated[str, Field("text")]}, "body needs a limit"),
        (BLOCKS, {"user_id": USER_ID, "flag": FLAG}, "exactly two ids"),
    ],
)
def test_an_unsupported_declaration_is_rejected(kind, annotations, message):
    with pytest.raises(TypeError, match=message):
        replace(kind, row_type=NamedTuple("Row", list(annotations.items())))
