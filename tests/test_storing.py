"""What results write is read back as it was."""

import json

import numpy as np
import polars as pl
import pytest

from dynaware import store
from dynaware.errors import InputError
from dynaware.results import plain
from dynaware.tables import writing


def test_numbers_that_json_lacks_come_back_by_name(tmp_path):
    odd = np.array([[1.5, np.nan], [np.inf, -np.inf]])
    content = {'a "key"': {"odd": odd, "none": {}, 7: [{"one": odd[0, 1]}]}, "top": odd[1, 0]}
    store.write_json(tmp_path / "a.json", plain(content))
    assert json.loads((tmp_path / "a.json").read_text()) == {
        'a "key"': {"odd": [[1.5, None], ["inf", "-inf"]], "none": {}, "7": [{"one": None}]},
        "top": "inf",
    }


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz"])
@pytest.mark.parametrize("rows", [0, 6, 7])
def test_a_table_written_in_pieces_has_one_header_and_every_row(tmp_path, monkeypatch, name, rows):
    monkeypatch.setattr(writing, "_CELLS_AT_ONCE", 4)
    frame = pl.DataFrame({"n": np.arange(rows), "half": np.arange(rows) / 2})
    writing.write_table(frame, tmp_path / name)
    back = pl.read_csv(tmp_path / name)
    assert (back.columns, back.rows()) == (frame.columns, frame.rows())


def test_a_folder_that_cannot_be_locked_is_named(tmp_path):
    (tmp_path / ".lock").mkdir()  # This stops root too, unlike permissions.
    with pytest.raises(InputError, match="Cannot write to"), store.sole_writer(tmp_path):
        pass
