"""JSON inside a request's strings is read alike at every size."""

import pytest

from adapters.core import ApiError, dumps
from adapters.core.limits import MAX_NESTING, MAX_VALUES
from adapters.core.parsing import BYTES_PER_VALUE, Embedded

SIZES = [0, 1000, 100_000]


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("number", [b"1", b"0.5", b"123456789012345678901234567890", b"0.12345678901234567890123"])
def test_values_are_counted_and_numbers_are_kept(size, number):
    data, embedded = b'{"text":"%b","list":[true,{"n":%b}]}' % (b"x" * size, number), Embedded()
    assert dumps(embedded.loads(data)) == data
    assert embedded.size == len(data) + 5 * BYTES_PER_VALUE


@pytest.mark.parametrize("size", SIZES)
def test_what_is_nested_too_deeply_is_refused_and_still_counts(size):
    data, embedded = b'%b"%b"%b' % (b"[" * 2 * MAX_NESTING, b"x" * size, b"]" * 2 * MAX_NESTING), Embedded()
    with pytest.raises(ValueError, match="nested too deeply"):
        embedded.loads(data)
    assert embedded.size == len(data) + 2 * MAX_NESTING * BYTES_PER_VALUE


@pytest.mark.parametrize("values", [100, 1000, MAX_VALUES])
def test_the_limit_is_on_all_of_them_together(values):
    data, embedded = dumps([0] * values), Embedded()
    for _ in range(MAX_VALUES // values):
        embedded.loads(data)
    with pytest.raises(ApiError, match="values in its tool arguments"):
        embedded.loads(data)
