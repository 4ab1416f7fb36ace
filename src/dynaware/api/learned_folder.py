"""What `probe` and `learn` leave in a folder."""

from pathlib import Path

from dynaware import store
from dynaware.formats.counts import Saved, write_counts
from dynaware.formats.writing import write_table
from dynaware.tabular.learning.learned import Learned


def save_result(folder: Path, learned: Learned, rounds: int = 0) -> None:
    """Write result.json and policy.csv, and then the counts, which marks the call as finished."""
    store.write_json(folder / "result.json", learned.to_dict())
    write_table(learned.to_frame(), folder / "policy.csv", overwrite=True)
    write_counts(folder, Saved(learned.experience, rounds))
