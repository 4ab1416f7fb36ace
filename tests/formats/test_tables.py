import gzip

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

import dynaware as dw
from dynaware.tables import delimited
from dynaware.tables.table import read_table
from dynaware.tables.writing import write_table

CLEAN = """state,action,next_state,probability,reward
usé,garder,usé,0.25,1000.5
usé,garder,cassé,0.75,-2
cassé,réparer,usé,1,1000
"""
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
ROWS = CLEAN.partition("\n")[2]


@pytest.fixture(autouse=True, params=["as text", "typed"])
def _both_parsers(request, monkeypatch):
    """Large files take a quicker path, which must read alike."""
    if request.param == "typed":
        monkeypatch.setattr(delimited, "_LARGE_BYTES", 0)


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "model[1].csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return dw.read_mdp(path, **options)

    return read


def assert_clean(mdp):
    assert (mdp.states.tolist(), mdp.actions.tolist()) == (["usé", "cassé"], ["garder", "réparer"])
    assert mdp.transitions.toarray().tolist() == [[0.25, 0.75], [1, 0]]
    assert mdp.rewards.tolist() == [248.625, 1000]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        EUROPEAN,
        EUROPEAN.replace("1000", "1.000"),
        EUROPEAN.replace("1000", "1\u202f000").replace("-", "\u2212"),
        CLEAN.replace("1000.5", '"1,000.5"').replace("1000", '"1,000"'),
        CLEAN.replace("0.25", "25%").replace("0.75", "3/4"),
        CLEAN.replace("-2", "(2)"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n,,,,\n"),
        "state,action,next_state,probability,reward\n" + ROWS.replace("\n", ",\n"),
        "\ufeffsep=;\nModèle, version 2;;\n\n" + EUROPEAN + "  \n",
        "STATE,Action,Next State,Prob.,Reward (€)\n" + ROWS,
        '"idstatefrom","idaction","idstateto","probability","reward"\n' + ROWS,
        "s,a,s',p,r\n" + ROWS,
        CLEAN.replace("garder,usé", "garder,use\u0301"),
        gzip.compress(CLEAN.encode(), mtime=0),
    ],
    ids=range(19),
)
def test_a_table_as_people_save_it_reads_like_a_clean_one(read, content):
    assert_clean(read(content))


def test_other_names_no_header_and_other_encodings(read):
    named = "de,faire,vers,probability,gain\n" + ROWS
    assert_clean(read(named, columns="state=de,action=faire,next_state=vers,reward=gain"))
    assert_clean(read(named, columns="de,faire,vers,probability,gain"))
    for content in (ROWS, named):
        assert_clean(read(content, columns="state,action,next_state,probability,reward"))
    for encoding in ("cp1252", "utf-16"):
        assert_clean(read(CLEAN.encode(encoding), encoding=encoding))
        with pytest.raises(dw.InputError, match="--encoding"):
            read(CLEAN.encode(encoding))


@pytest.mark.parametrize("suffix", ["parquet", "arrow", "xlsx"])
def test_binary_tables_and_frames(read, tmp_path, suffix):
    frame, path = read(CLEAN).to_frame(), tmp_path / f"model.{suffix}"
    write_table(frame, path)
    assert_clean(dw.read_mdp(path))
    assert_clean(dw.MDP.from_table(frame.with_columns(pl.col("state").cast(pl.Categorical))))
    assert_clean(dw.MDP.from_table(pd.DataFrame(frame.to_dict(as_series=False)).set_index("state")))
    with pytest.raises(dw.InputError, match="cut short"):
        read(path.read_bytes()[:-30])


def test_a_workbook_keeps_every_digit_and_names_its_own_rows(tmp_path):
    def workbook(last):
        with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
            book.add_worksheet().write(0, 0, "Notes")
            sheet = book.add_worksheet()
            rows = [["Title"], [], ["s", "a", "sp", "p", "r"], [1, 0, 2, 1, 1 / 3], [], last]
            for at, row in enumerate(rows, 1):
                sheet.write_row(at, 1, row)
        return dw.read_mdp(tmp_path / "book.xlsx")

    mdp = workbook([2, 0, 1, 1, 1e-12])
    assert (mdp.states.tolist(), mdp.rewards.tolist()) == ([1, 2], [1 / 3, 1e-12])
    assert workbook([2, 0, 1, 1, "5"]).rewards.tolist() == [1 / 3, 5]
    with pytest.raises(dw.InputError, match="row 7: r is 'many'"):
        workbook([2, 0, 1, 1, "many"])


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        (["10", "9", "-3"], [-3, 9, 10]),
        (["2.0", "1.0"], [1, 2]),
        (["2.5", "0.5"], [0.5, 2.5]),
        (["7", "007"], ["7", "007"]),
        (["1.1", "1.10"], ["1.1", "1.10"]),
        (["NA", "null", "nan"], ["NA", "null", "nan"]),
        (["1", "9007199254740993"], [1, 9007199254740993]),
        ([*map(str, range(200)), "07"], [*map(str, range(200)), "07"]),
    ],
)
def test_ids_are_numbers_only_if_nothing_is_lost(read, ids, expected):
    rows = "\n".join(f"0,1,1,{name},{name}" for name in ids)
    assert read("a,p,r,s,sp\n" + rows).states.tolist() == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("0.75", "0.7"), "state usé, action garder: probabilities sum to 0.95"),
        (CLEAN.replace("0.75", "high"), "row 3: probability is 'high'"),
        ("Title\n\n" + CLEAN.replace("\ncassé", "\n\n"), "row 7: state is empty"),
        (CLEAN.replace("-2", "nan"), "row 3: reward is"),
        (CLEAN.replace("-2", "inf"), "state usé, action garder: the reward is inf"),
        (CLEAN.replace("0.75", "0,75"), "row 3: 6 cells under a header of 5"),
        (CLEAN.replace("probability", "odds"), "no column for 'probability'.*'odds'"),
        (CLEAN[:-6], "row 4: reward is empty.*cut short"),
        (CLEAN.replace("réparer", '"réparer'), "row 4: .*quotes"),
        (CLEAN.replace("garder,cassé", "garder,Cassé"), "'Cassé' has no rows"),
        (CLEAN.replace("garder,usé", "GARDER,usé"), "sum to 0.25.*letter case"),
        ("s;a;sp;p;r\n0;0;0;1;1,000\n", "row 2: .*decimals or thousands"),
        ("s,a,sp,p,r,payoff\n0,0,0,1,1,2\n", "could each be the reward"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "cut short"),
        (CLEAN.partition("\n")[0], "no rows"),
        ("", "found no column"),
    ],
    ids=range(16),
)
def test_a_fault_is_named_with_its_file_and_place(read, content, message):
    with pytest.raises(dw.InputError, match=rf"model\[1\].csv.*{message}"):
        read(content)


def test_a_cut_file_is_refused_or_else_shows_what_it_lacks(read):
    text = dw.examples.garnet(4, 1, 3).to_frame().drop("terminated").write_csv()
    last_reward = text.rindex(",") + 2
    for cut in range(last_reward):
        try:
            mdp = read(text[:cut])
        except dw.InputError as error:
            assert "model[1].csv" in str(error)
        else:
            assert "no rows of their own" in mdp.notes[0]


def test_a_frame_keeps_hashes_and_booleans_as_ids():
    hashes = np.array([2**64 - 1, 2**64 - 2, 1], dtype=np.uint64)
    columns = {
        "s": hashes,
        "a": [True, False, True],
        "sp": [1, 1, 1],
        "p": [1, 1, 1],
        "r": [1, 2, 3],
    }
    solution = dw.solve(dw.MDP.from_table(columns), 0)
    assert solution.states.tolist() == [1, 2**64 - 2, 2**64 - 1]
    assert (solution.values.tolist(), solution.policy.tolist()) == ([3, 2, 1], [True, False, True])


def test_costs_endings_and_terminal_states(read):
    mdp = read("s,a,sp,p,Cost,done,note\na,x,b,1,2,no,\na,y,,1,3,TRUE,\nb,x,c,1,5,,hello\n")
    solution = dw.solve(mdp, 1)
    assert (solution.values.tolist(), solution.policy.tolist()) == ([3, 5, 0], ["y", "x", None])
    assert mdp.notes == (
        "Ignored the columns note.",
        "States with no rows of their own are terminal: c.",
    )
    assert dw.solve(read(CLEAN, terminal=["cassé"], start="usé"), 1).start_value == pytest.approx(
        331.5
    )


def test_several_models_in_one_table_need_a_choice(read):
    text = "s,a,sp,idoutcome,p,r\n0,0,0,0,1,2\n0,0,0,1,1,6\n"
    with pytest.raises(dw.InputError, match=r"sum to 2.*--outcome"):
        read(text)
    assert [read(text, outcome=x).rewards[0] for x in (0, "1", "mean")] == [2, 6, 4]


def test_row_order_does_not_matter(read):
    mdp = dw.examples.garnet(60, 2, 50)
    frame = mdp.to_frame().with_columns(reward=pl.col("next_state").sqrt())
    again = read(frame.sample(fraction=1, shuffle=True, seed=0).write_csv())
    assert np.array_equal(again.transitions.indices, mdp.transitions.indices)
    assert again.transitions.data == pytest.approx(mdp.transitions.data, rel=1e-14)
    assert again.outcomes.reward == pytest.approx(np.sqrt(again.outcomes.next_state))


def test_written_text_cannot_be_a_formula(tmp_path):
    frame = pl.DataFrame({"=head": ["=1+1", "+x", "-x", "@x", "\tx", "-5", "a=b"], "n": [-1.0] * 7})
    write_table(frame, tmp_path / "out.csv")
    written = pl.read_csv(tmp_path / "out.csv", infer_schema=False)
    assert written["'=head"].to_list() == ["'=1+1", "'+x", "'-x", "'@x", "'\tx", "-5", "a=b"]
    assert written["n"][0] == "-1.0"
    write_table(frame, tmp_path / "out.xlsx")
    assert read_table(tmp_path / "out.xlsx", {"head": ()}).column("head")[0] == "=1+1"
