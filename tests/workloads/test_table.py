import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from simulator import InputError
from workloads._table import read_table

CLEAN = "name,size,rate\nab,1200,0.5\ncd,7,-1.25\nef,30,2\n"
EXPECTED = {"name": ["ab", "cd", "ef"], "size": [1200, 7, 30], "rate": [0.5, -1.25, 2]}


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        path = tmp_path / "table.csv"
        path.write_bytes(text.encode(encoding))
        return read_table(path)

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
        CLEAN.replace("1200", '"1,200"').replace("0.5", "50%"),
        CLEAN.replace("0.5", "$0.50").replace("-1.25", "-$1.25").replace(",2\n", ",$2\n"),
        "name;size;rate\nab;1\xa0200;0,5 €\ncd;7;-1,25 €\nef;30;2 €\n",
        CLEAN.replace("\n", ",,\n,,,,\n"),
        CLEAN.replace("-1.25", "(1.25)") + "Total,1237,1.25\n",
        "# " + CLEAN,
        "#" + CLEAN,
        "#one\n#two\n#three, four\n#five, six, seven\n" + CLEAN,
        CLEAN.replace("cd", '# a note, "unclosed\n#another\n#\ncd'),
        2 * "# name,size,rate\n" + CLEAN.partition("\n")[2] + "# name,size,rate\n",
        "Results, March\n\n" + CLEAN,
        "Results,,\n,,\n" + CLEAN,
        "# made by hand, twice, badly\n" + CLEAN,
        ",name,size,rate\n0,ab,1200,0.5\n1,cd,7,-1.25\n2,ef,30,2\n",
    ],
)
def test_saved_forms_read_alike(read, text):
    assert read(text).to_dict("list") == EXPECTED


def test_rows_are_indexed_by_line_and_gaps_are_nan(read):
    table = read("a,b\n\n1,?\n2,3\n")
    assert list(table.index) == [3, 4]
    assert table["b"].isna().tolist() == [True, False]


def test_lines_are_counted_through_a_cell_of_several(read):
    table = read('a,b\n"x\ny",1\n?,-\na,b\nz,2,,\n')
    assert table.loc[4].isna().all()
    assert table.drop(4).to_dict("index") == {3: {"a": "x\ny", "b": 1}, 6: {"a": "z", "b": 2}}


def test_words_and_codes_stay_text(read):
    columns = {"ok": ["TRUE", "false"], "phone": ["555 1234", "555 9876"]}
    assert read("ok,phone\nTRUE,555 1234\nfalse,555 9876\n").to_dict("list") == columns


def test_a_column_is_judged_by_all_its_rows(read):
    rows = "a,b\n" + "1,?\n" * 2000
    assert read(rows + "50%,7 \n").iloc[-1].tolist() == [0.5, 7]
    with pytest.raises(InputError, match="line 2002: 'x' in a"):
        read(rows + "x,7\n")


def test_a_table_without_a_header_keeps_its_first_row(read):
    assert read("1,x\n2,y\n").to_dict("list") == {"column1": [1, 2], "column2": ["x", "y"]}


@pytest.mark.parametrize(
    ("text", "first_column"),
    [
        ("channel,n\n#general,1\nnews,2\n#random,3\n", ["#general", "news", "#random"]),
        ("#general,1\n#news,2\n", ["#general", "#news"]),
        ("#general\t1\nnews\t2\n", ["#general", "news"]),
        ("channel\nnews\n#general\n", ["news", "#general"]),
        ('a,b\n"x\n# y",1\n"# z",2\n', ["x\n# y", "# z"]),
        ("op,n\nsum,1\nmax,2\nsum,3\n", ["sum", "max", "sum"]),
        ("?,1\n2,3\n4,5\n", [-1, 2, 4]),
        ("#N/A,x\n2,y\n4,z\n", [-1, 2, 4]),
        ("1,2\n?,3\n4,5\n", [1, -1, 4]),
        ("inf,x\n2,y\n", [float("inf"), 2]),
        ("id,2020,2021\n1,5,6\n2,7,8\n", [1, 2]),
        ("$1.50,x\n$2.50,y\n", [1.5, 2.5]),
        ("5,1\nx,2\ny,3\n", ["5", "x", "y"]),
        ("0,1\n0.5,1\n1.5,0\n", [0.5, 1.5]),
    ],
)
def test_rows_that_resemble_something_else_are_kept(read, text, first_column):
    assert read(text).iloc[:, 0].fillna(-1).tolist() == first_column


WORDS = st.sampled_from(["a", "#general", "# 1", "#", "#DIV/0!", "#N/A", "?", "", "7", "x\n#y"])


@given(
    st.lists(st.tuples(WORDS, st.integers(2, 99), st.integers(2, 99)), min_size=2, max_size=6),
    st.sampled_from(",;\t"),
    st.booleans(),
)
def test_every_row_is_read_or_the_table_is_refused(tmp_path_factory, rows, separator, header):
    text, path = io.StringIO(), tmp_path_factory.mktemp("table") / "table.csv"
    writer = csv.writer(text, delimiter=separator, lineterminator="\n")
    writer.writerows([("name", "a", "b")] * header + rows)
    path.write_text(text.getvalue())
    try:
        table = read_table(path)
    except InputError:
        assert not {row[0] for row in rows} <= {"a", "#general"}
    else:
        assert table.iloc[:, -1].tolist() == [row[2] for row in rows]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows"),
        ("a,b\n", "no rows"),
        ("a,a\n1,2\n", "2 columns are named 'a'"),
        (CLEAN + 'gh,1,"2\n', "not a delimited table"),
        ("a,b\n1,x\n#DIV/0!,y\n2,z\n", "line 3: '#DIV/0!' in a"),
        ("a,b\n#DIV/0!,1\n#DIV/0!,2\n3,4\n", "line 2: '#DIV/0!' in a"),
        ("#DIV/0!,1\n2,3\n4,5\n", "line 1: '#DIV/0!' in column1"),
        ("a,b\nx,1\ny,#REF!\n", "line 3: '#REF!' in b"),
        ("a,b\n1,2\n#####,3\n", "line 3: '#####' in a"),
        ("a\n1\n#VALUE!\n2\n", "line 3: '#VALUE!' in a"),
        ("a,b\n1,2\n#3,4\n5,6\n", "line 3: '#3' in a"),
        (CLEAN + "#gh,1\n", "line 5: 2 cells"),
        (CLEAN + "# 4,1,2\n", "line 5 could be a row of data or a comment"),
        ("#x,1\n2,3\n4,5\n", "line 1 could be a row of data"),
        ("#general,x\nrandom,y\nnews,z\n", "line 1 could be a row of data"),
        ("1,,x\n2,3,y\n4,5,z\n", "line 1 could be a row of data"),
        ("1,2\n2,3,4\n4,5,6\n7,8,9\n", "line 1 could be a row of data"),
        ("0,1\n1,0\n1,1\n", "line 1 could be a row of data or the header"),
        ("3O,2,x\n1,3,y\n4,5,z\n", "line 1 could be a row of data or the header"),
        ("op,n\nmin,1\nmax,2\nsum,7\n", "line 4 could be a row of data or a total"),
        (CLEAN + "gh,1\n", "line 5: 2 cells"),
        (CLEAN + "gh,1,2,3\n", "line 5: 4 cells"),
        (CLEAN.replace("30", "3O"), "line 4: '3O' in size"),
        ("a;b\n1,500;2\n3;4\n", "line 2: the comma in '1,500'"),
    ],
)
def test_bad_tables_name_the_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_other_encodings_are_refused(read):
    with pytest.raises(InputError, match="UTF-8"):
        read(CLEAN, "utf-16")
