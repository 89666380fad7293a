import pytest
from pydantic import TypeAdapter, ValidationError

from kithrec.service.schemas.fields import Timestamp

parse_timestamp = TypeAdapter(Timestamp).validate_python


@pytest.mark.parametrize("value", [20240314, 20240314.0, "20240314", "20240314.0"])
def test_a_compact_date_is_the_same_day_as_a_number_and_as_text(value):
    assert parse_timestamp(value) == 1_710_374_400


@pytest.mark.parametrize("value", [18991231, 21000101, 20240314.5, "20240314.5"])
def test_any_other_number_is_epoch_seconds(value):
    assert parse_timestamp(value) == float(value)


@pytest.mark.parametrize("value", [20241314, "20241314"])
def test_a_compact_date_that_does_not_exist_is_rejected(value):
    with pytest.raises(ValidationError, match="20241314 is read as YYYYMMDD"):
        parse_timestamp(value)
