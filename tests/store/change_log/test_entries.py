import json
from dataclasses import fields
from typing import get_args

import pytest

from kithrec.community.changes import Change, ItemsSet, Rated
from kithrec.store.change_log import entries


@pytest.mark.parametrize("change_type", get_args(Change))
def test_each_change_has_a_format_with_one_field_for_each_column(change_type):
    change = change_type(*([field.name] for field in fields(change_type)))
    assert entries.decode_change(*entries.encode_change(change)) == change


def test_an_entry_has_a_stable_kind_and_field_names():
    kind, body = entries.encode_change(Rated(["ana"], ["x"], [None], [7]))
    expected_body = {"user_id": ["ana"], "item_id": ["x"], "rating": [None], "timestamp": [7]}
    assert (kind, json.loads(body)) == ("ratings.put", expected_body)


def test_fields_are_read_by_name_and_a_missing_one_has_its_default():
    body = b'{"categories": [["a"]], "retired": [1], "item_id": ["x"]}'
    assert entries.decode_change("items.put", body) == ItemsSet(["x"], [["a"]], [False])
