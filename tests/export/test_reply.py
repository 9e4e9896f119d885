import io

import pyarrow as pa
import pytest

from redoline.destinations.clickhouse.arrow_reply import END_OF_STREAM, BrokenReply, batches_in

ROWS = pa.record_batch({"id": [1, 2]})
BEGUN = ROWS.schema.serialize().to_pybytes() + ROWS.serialize().to_pybytes()
FAILURE = b"Code: 241. DB::Exception: Memory limit exceeded\n"


@pytest.mark.parametrize(
    ("reply", "code"),
    [(BEGUN, None), (BEGUN[:-4], None), (BEGUN + FAILURE, 241), (BEGUN + END_OF_STREAM + FAILURE, 241)],
)
def test_a_reply_that_does_not_end_as_it_should_is_not_a_short_result(reply, code):
    with pytest.raises(BrokenReply) as raised:
        list(batches_in(io.BytesIO(reply)))

    assert raised.value.code == code
