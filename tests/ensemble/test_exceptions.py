import io
import pickle

import pytest

from newsjury_ensemble import InputError, Settings, tables


def test_setting_error_has_field_and_detail_after_pickling():
    with pytest.raises(InputError, match=r"^delay: 'soon' is not a duration") as exc_info:
        Settings(delay="soon")
    error = pickle.loads(pickle.dumps(exc_info.value))
    assert (error.field, error.code, str(error)) == ("delay", "invalid", f"delay: {error.detail}")


@pytest.mark.parametrize(
    ("rows", "code", "fields"),
    [
        ("1,ann,maybe,", "invalid_rows", ["label_map", "skip_bad_rows"]),
        ("1,ann,yes,03/04/2025", "option_required", ["date_order"]),
        ("1,ann,maybe,\n2,ann,yes,03/04/2025", "option_required", ["date_order", "label_map"]),
        ('1,"--timezone,yes,', "invalid", []),
    ],
)
def test_file_error_lists_the_settings_that_resolve_it(rows, code, fields):
    source = io.BytesIO(f"story,voter,label,voted_at\n{rows}\n".encode())
    with pytest.raises(InputError) as exc_info:
        tables.read("votes", source, Settings(labels="yes,no"))
    assert (exc_info.value.code, exc_info.value.fields) == (code, fields)
