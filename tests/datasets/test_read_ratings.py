"""read_ratings on delimited text: shapes, ids, ratings, times and errors."""

import csv
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from skcf.datasets import _delimited, read_ratings

INPUTS = Path(__file__).parents[1] / "input" / "inputs"
PLAIN = [(11, 101, 4.5), (11, 102, 3), (12, 101, 2.5), (12, 103, 5), (13, 102, 1), (13, 103, 0)]
HEADER = "user,item,rating\n"


def rows(table):
    return list(table[["user", "item", "rating"]].itertuples(index=False, name=None))


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "ratings.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_ratings(path, **options)

    return read


@pytest.fixture
def small_pieces(monkeypatch):
    """Make a small file cross the borders between blocks."""
    monkeypatch.setattr(_delimited, "_BLOCK_BYTES", 90)


@pytest.mark.parametrize(
    ("name", "first_time"),
    [
        ("plain.csv", None),
        ("no-header-tabs.data", np.datetime64(8812511101, "s")),
        ("double-colon.dat", np.datetime64(9783011101, "s")),
        ("spaces.txt", None),
        ("reordered-extra-columns.csv", np.datetime64("2024-03-11")),
        ("excel-german.csv", None),
        ("excel-unicode-text.txt", None),
        ("title-above-header.csv", None),
        ("pandas-index.csv", None),
    ],
)
def test_samples_give_the_same_table(name, first_time):
    table = read_ratings(INPUTS / name)
    if first_time is not None:
        times = table.pop("time")
        assert times.dtype == "datetime64[us]"
        assert times.to_numpy()[0] == first_time
    pd.testing.assert_frame_equal(table, pd.DataFrame(PLAIN, columns=["user", "item", "rating"]))


def test_text_samples():
    assert rows(read_ratings(INPUTS / "text-ids.csv")) == [
        ("NA", "007", 4),
        ("null", "7", 3),
        ("nan", "034545104X", 5),
    ]
    assert rows(read_ratings(INPUTS / "windows-1252.csv", encoding="cp1252")) == [
        ("Zoé", "Les Misérables", 9),
        ("Jürgen", "Der Zauberberg", 7),
        ("Zoé", "À rebours", 6),
    ]


def test_bad_samples_name_the_file_the_line_and_the_cause():
    with pytest.raises(ValueError, match=r"empty-rating\.csv: line 3: the rating is missing"):
        read_ratings(INPUTS / "empty-rating.csv")
    with pytest.raises(ValueError, match="line 4: the rating 'good' is not a number"):
        read_ratings(INPUTS / "word-as-rating.csv")


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("1,2,4.5\r3,4,1", {}),
        ("1|2|4.5\n3|4|1\n\x1a", {}),
        ("  1   2 \t4,5 \n 3  4  1\n", {}),
        ("1\t\t2\t4.5\n3\t\t4\t1\n", {"item_col": 2, "rating_col": 3}),
        ('user , item, rating\n 1, "2", 4.5 \n3 ,4,1e0\n', {}),
        (HEADER + "\n1,2,4.5\n   \n,,\n3,4,1\n\n\n", {}),
        (HEADER + '1,2,"4,5",\n3,4,1,,\n', {}),
        ("user,item,rating,\n1,2,4.5\n3,4,1,\n", {}),
        ("sep=;\nuser;item;rating\n1;2;4,5\n3;4;1\n", {}),
        ("User ratings of 2024\nExported,2024-03-01\n\n" + HEADER + "1,2,4.5\n3,4,1\n", {}),
        ("My ratings\n# 2 rows\n1,2,4.5\n3,4,1\n", {}),
        ("u,i,r\n1,2,4.5\n3,4,1\n", {}),
        ("Bewertung;Film;Nutzer\n4,5;2;1\n1;4;3\n", {"rating_col": "Bewertung"}),
        ('user,item,rating,text\n1,2,4.5,"so, ""so""\n\ngood"\n3,4,1,a 5" disk\n', {}),
        ("1,2,4.5,liked it\n3,4,1,saw it 2 times\n", {}),
        ('1::2::4.5::Alien: Covenant\n3::4::1::"Heat\n', {}),
        ("1~~2~~4.5\n3~~4~~1\n", {"sep": "~~"}),
        ("1->2->4.5\n3->4->1\n", {"sep": "->"}),
        ("2,1,4.5\n4,3,1\n", {"user_col": 1}),
        ("0,1,2\n1,2,4.5\n3,4,1\n", {"skiprows": 1}),
        (
            "who,what,x,mark\n1,2,9,4.5\n3,4,9,1\n",
            {"user_col": "who", "item_col": 1, "rating_col": -1},
        ),
        ("1,2,4.5,7\n3,4,1,8\n", {"time_col": False}),
        (HEADER + "01,2.0,4.5\n+3,4.0,1\n", {"id_dtype": int}),
    ],
)
def test_untidy_files(read, text, options):
    table = read(text, **options)
    assert rows(table) == [(1, 2, 4.5), (3, 4, 1)]
    assert table.dtypes.tolist() == ["int64", "int64", "float64"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no ratings"),
        (HEADER + ",,\n", "holds no ratings"),
        (HEADER + "1,2,4,5\n3,4,1\n", "line 2: 4 fields where the table has 3"),
        (HEADER + "1,2,4\n3,4\n5,6,4,5\n", "line 3: 2 fields"),
        ("1::2::3\n4:9:5::3\n6::7::3\n", "line 2: 2 fields"),
        ("1,2,4,5\n3,4,1\n5,6,2\n", "line 1: cannot tell whether"),
        ("1,2,3\n3,4,1,881250949\n5,6,2,881250949\n", "line 2: 4 fields"),
        ("1,2\n3,4,1\n5,6,2\n", "line 1: cannot tell whether .* skiprows=1"),
        ("1;2;3\n3,4,1\n5,6,2\n7,8,2\n", "line 1: cannot tell whether"),
        ("1,2,4\n" + HEADER + "3,4,1\n", "line 1: cannot tell whether"),
        ("1,2,good\n3,4,1\n", "line 1: the rating 'good'"),
        ("anna,Heat,good\nben,Up,1\n", "line 1: .* a header or a rating"),
        ("0,1,2\n3,4,1\n", "line 1: .* a header or a rating"),
        ("1\n3\n", "line 1: .* Set sep"),
        (HEADER + "1,2,881250949\n", "line 2: .* too large for a rating"),
        ("0,11,101,4.5\n1,12,102,3\n", "line 1: the time '4.5' is not a plausible"),
        ("user,item,price\n1,2,3\n", "line 1: .* Set rating_col"),
        ("id,a,b,rating\n0,1,2,3\n", "line 1: .* Set user_col and item_col"),
        ("user,item,rating,Rating\n1,2,3,4\n", "line 1: The rating column could be any of"),
        (HEADER + "1,2,3\n" + HEADER, "line 3: the rating 'rating'"),
        (HEADER + "\n\n1,2,3\n\n,2,3\n", "line 6: the user id is missing.*remove such rows"),
        (HEADER + "1,2,inf\n", "line 2: the rating 'inf' is not a finite"),
        (HEADER + "1,2,True\n", "line 2: the rating 'True'"),
        (HEADER + "1,2,3\nTotal,2,3\n", "line 3: .* row of totals"),
        (HEADER + "1,2,3\n1,#N/A,3\n", "line 3: .* lost by a spreadsheet"),
        (HEADER + "1,9.78031E+12,3\n", "line 2: .* lost by a spreadsheet"),
        (HEADER + "1,2,3\n1.0,3,3\n", r"line 3: the user id '1\.0' .* id_dtype"),
        (HEADER + '1,"Up,3\n2,Heat,4\n', "line 2: a quote is never closed"),
        (HEADER + '"1","Up,"3"\n', "line 2: a quote is never closed"),
        (HEADER + '1,2,3\n2,3,"4\n', "line 3: .*quote"),
        (HEADER + '1,"Up,3\n2,Heat",4\n', "line 2: .*quote"),
        ('user,item,rating,text\n1,2,3,"so\n4,5,1,so"\n', "line 2: a quote runs on"),
        ('user,item,rating,text\n1,2,3,"a\nb"\n4,5,x,c\n', "line 4: the rating 'x'"),
        (HEADER + "1,2,3\na\0b,2,3\n", "line 3: a NUL"),
        ("1;2;1,250\n3;4;5\n", "line 1: .* decimal or thousands"),
        ("1;2;1.250\n3;4;4,5\n", "line 1: .* decimal or thousands"),
    ],
)
def test_damaged_or_ambiguous_files(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_header_option_settles_doubt(read):
    assert rows(read("a,b,c\nben,Up,1\n", header=True)) == [("ben", "Up", 1)]
    assert rows(read("0,1,2\n3,4,1\n", header=True)) == [(3, 4, 1)]
    assert rows(read("0,1,2\n3,4,1\n", header=False)) == [(0, 1, 2), (3, 4, 1)]


def test_ids_that_are_usual_names_do_not_make_a_header(read):
    assert rows(read("reader,Book,4\nben,Up,1\n")) == [("reader", "Book", 4), ("ben", "Up", 1)]


def test_pairs_alone(read):
    assert read("1,2\n3,4\n", rating_col=False).to_dict("list") == {"user": [1, 3], "item": [2, 4]}


@pytest.mark.parametrize("sep", [",", "\t", " ", "::", ", "])
@pytest.mark.parametrize(
    "odd", ["007", "+7", "-0", "-07", "1e3", "7.5", "1_0", str(2**63), "9" * 30]
)
def test_one_id_that_is_not_a_plain_integer_keeps_its_column_as_text(read, sep, odd):
    table = read(f"5{sep}7{sep}1\n6{sep}{odd}{sep}2\n")
    assert rows(table) == [(5, "7", 1), (6, odd, 2)]


def test_integer_ids_are_exact(read):
    ids = [2**53 + 1, 2**63 - 1, -(2**63), 0]
    text = HEADER + "".join(f"{n},1,2.5\n" for n in ids)
    assert read(text)["user"].tolist() == read(text + ",,\n")["user"].tolist() == ids
    assert read(text, id_dtype=str)["user"].tolist() == [str(n) for n in ids]


def test_invisible_differences_do_not_split_an_id(read):
    table = read(HEADER + "Zoé B,1,1\n Zoe\u0301 B ,2,1\nZoé\u00a0B,3,1\n")
    assert table["user"].tolist() == ["Zoé B"] * 3


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["Zoé", "Größe", "Muñoz", "Œuvre", "5 €", "Þór", "été", "Åsa"])
def test_encodings_of_short_files(read, name, encoding):
    assert rows(read(f"user;item;rating\r\n{name};2;3\r\n".encode(encoding))) == [(name, 2, 3)]


@pytest.mark.parametrize(
    ("encoding", "name"),
    [("cp1252", "Zoé"), ("mac_roman", "Amélie"), ("cp1251", "Иван"), ("cp932", "田中")],
)
@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_other_encodings_are_never_guessed(read, encoding, name, line_end):
    content = f"{HEADER}1,2,3\n{name},2,3\n".replace("\n", line_end).encode(encoding)
    with pytest.raises(ValueError, match=r'line 3: not utf-8 .*Excel.* encoding="cp1252"'):
        read(content)
    assert read(content, encoding=encoding)["user"].tolist() == ["1", name]


def test_one_bad_byte_does_not_garble_a_utf8_file(read):
    with pytest.raises(ValueError, match="line 4: not utf-8 text"):
        read((HEADER + "Zoé,2,3\nRenée,2,3\n").encode() + "Léon,2,3\n".encode("cp1252"))


def test_quotes_that_are_part_of_an_id_are_kept(read):
    table = read(HEADER + '1,"Live" Cats,3\n1,Live Cats,4\n1,"The ""Live"" Cats",5\n')
    assert table["item"].tolist() == ['"Live" Cats', "Live Cats", 'The "Live" Cats']


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("top", ["", HEADER, 'A 12" title\n\n' + HEADER, '"A\ntitle"\n' + HEADER])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("ending", ["", "\n", "\n\n\n", "\n\x1a"])
@pytest.mark.parametrize("late_id", [7, "007", "x7"])
def test_a_large_file_reads_like_a_small_one(read, top, line_end, ending, late_id):
    expected = [(n, type(late_id)(n + 1), 2.5) for n in range(30)] + [(1, late_id, 4)]
    lines = "\n".join(",".join(map(str, row)) for row in expected)
    assert rows(read((top + lines + ending).replace("\n", line_end).encode())) == expected


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("first", ["1,2", "1,2,3,4,5", ""])
def test_a_long_row_does_not_make_up_for_a_short_one(read, first):
    second = {"1,2": "1,2,3,4", "1,2,3,4,5": "1", "": "1,2,3,4,5"}[first]
    with pytest.raises(ValueError, match=f"line {22 if first else 23}:"):
        read(HEADER + "1,2,3\n" * 20 + f"{first}\n{second}\n" + "1,2,3\n" * 20)


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("padded", ["07", "+7", "-0", '"07"', " 07", "   07", "True", "7e0"])
def test_an_odd_id_is_noticed_in_any_block(read, padded):
    for n_before in range(12, 20):
        items = read("1,2,3\n" * n_before + f"1,{padded},3\n" + "1,2,3\n" * 3)["item"]
        assert items.tolist() == ["2"] * n_before + [padded.strip(' "')] + ["2"] * 3


@pytest.mark.usefixtures("small_pieces")
def test_quoted_line_breaks_may_cross_blocks(read):
    text = "user,item,rating,text\n" + '1,2,3,"so\n""so"", 5\n\ngood"\n4,5,1,a 5" disk\n' * 20
    assert rows(read(text)) == [(1, 2, 3), (4, 5, 1)] * 20
    with pytest.raises(ValueError, match="line 102: the rating 'x'"):
        read(text + "1,2,x,\n")


@pytest.mark.parametrize(
    "text",
    [
        'user,rating,item\n1,2,Up\n1,4,The "Good, Bad" Ugly\n',
        'user,item,rating,note\n1,Up,2,x\n1,Say "1,2,3" Go,5,x\n',
        "user item rating helpful\n1 10 5 2\n2  4 1\n",
        "user item rating helpful\n1 10 5 2\n 11 4 1\n",
        "user::note::item::rating\n1::::2::3\n4:x:n::5::3\n",
        'user,item,rating\n1,2,3\n1,2,"',
    ],
)
def test_shifted_fields_are_refused_though_the_separators_add_up(read, text):
    with pytest.raises(ValueError, match="line 3: "):
        read(text)


@pytest.mark.parametrize("between", ["\ufeff", "\xa0,,\n", "\t,\t,\t\n"])
def test_invisible_text_between_joined_files_changes_nothing(read, between):
    assert rows(read(f"{HEADER}1,2,3\n{between}1,5,4\n")) == [(1, 2, 3), (1, 5, 4)]


@pytest.mark.parametrize(
    ("cells", "decimal", "expected"),
    [
        (["1,250", "4,5"], None, [1.25, 4.5]),
        (["1,250", "1.250"], ",", [1.25, 1250]),
        (["1,250", "1.250"], ".", [1250, 1.25]),
        (["1 200", "1\u202f200,5", "1\xa0000\xa0000", "1'200"], None, [1200, 1200.5, 1e6, 1200]),
        (["1 200,5", "1.200"], ",", [1200.5, 1200]),
        (["−2", "-0,125"], None, [-2, -0.125]),
    ],
)
def test_decimal_marks(read, cells, decimal, expected):
    text = "".join(f"1;2;{cell}\n" for cell in cells)
    assert read(text, decimal=decimal)["rating"].tolist() == expected


def with_times(cells):
    return "user;item;rating;date\n" + "".join(f"1;2;3;{cell}\n" for cell in cells)


@pytest.mark.parametrize(
    ("cells", "time_format", "expected"),
    [
        (["1700000000", ""], None, ["2023-11-14 22:13:20", "NaT"]),
        (["1700000000.25"], None, ["2023-11-14 22:13:20.25"]),
        (["1700000000123"], None, ["2023-11-14 22:13:20.123"]),
        (["1700000000123456000"], None, ["2023-11-14 22:13:20.123456"]),
        (["0", "60"], "s", ["1970-01-01", "1970-01-01 00:01"]),
        (["45362.5"], "excel", ["2024-03-11 12:00"]),
        (["20240311"], None, ["2024-03-11"]),
        (["20240311093000"], None, ["2024-03-11 09:30"]),
        (["2024-03-11T09:00+02:00", "2024-03-12"], None, ["2024-03-11 07:00", "2024-03-12"]),
        (["2024-03-11 09:00:00 UTC"], None, ["2024-03-11 09:00"]),
        (
            ["2024/03/11", "3 May 2024", "March 4, 2024"],
            None,
            ["2024-03-11", "2024-05-03", "2024-03-04"],
        ),
        (["01.02.2024", "31.01.2024 09:30"], None, ["2024-02-01", "2024-01-31 09:30"]),
        (["1/2/2024", "1/31/2024 1:05 PM"], None, ["2024-01-02", "2024-01-31 13:05"]),
        (["01/02/24"], "%d/%m/%y", ["2024-02-01"]),
        (["01022024"], "%d%m%Y", ["2024-02-01"]),
        (["", ""], None, ["NaT", "NaT"]),
    ],
)
def test_times(read, cells, time_format, expected):
    times = read(with_times(cells), time_format=time_format)["time"]
    assert times.dtype == "datetime64[us]"
    np.testing.assert_array_equal(times, np.array(expected, "datetime64[us]"))


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/01/2024", "01/02/2024"], "line 3: .* day or the month first"),
        (["13/01/2024", "01/13/2024"], "line 3: .* in the form of the others"),
        (["01/02/24"], "line 2: .* full year"),
        (["2024-01-01", "now"], "line 3: the time 'now'"),
        (["2024-01-01", "2024-02-30"], "line 3: .* not a date"),
        (["2024-01-01", "2024-02"], "line 3: .* not a date"),
        (["1700000000", "1700000000000"], "line 3: .* not a plausible Unix time"),
        (["1700000000", "soon"], "line 3: the time 'soon'"),
        (["45362"], "line 2: .*excel"),
    ],
)
def test_doubtful_times(read, cells, message):
    with pytest.raises(ValueError, match=message):
        read(with_times(cells))
    assert list(read(with_times(cells), time_col=False)) == ["user", "item", "rating"]


@pytest.mark.parametrize(
    "options",
    [
        {"id_dtype": float},
        {"missing_ids": "keep"},
        {"sep": ""},
        {"header": 0},
        {"skiprows": -1},
        {"decimal": ";"},
        {"time_format": "days"},
        {"user_col": "nobody"},
        {"user_col": False},
        {"member": "a.csv"},
        {"sheet": "a"},
    ],
)
def test_bad_options_are_named(read, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        read(HEADER + "1,2,3\n", **options)


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("seed", range(24))
def test_random_tables_survive_the_round_trip(read, seed):
    rng = np.random.default_rng(seed)
    users, items = rng.integers(-5, 2000, (2, 60)).tolist()
    ratings = (rng.integers(-4, 11, 60) / 2).tolist()
    if odd := rng.choice(["", "007", "a, b; c", 'say "hi"']).item():
        items = [str(item) for item in items]
        items[rng.integers(60)] = odd
    expected = list(zip(users, items, ratings, strict=True))
    records = [("user", "item", "rating")] * rng.integers(2) + expected
    for _ in range(rng.integers(3)):
        position = rng.integers(len(records))
        records[position:position] = [()] * rng.choice([1, 40])
    text = io.StringIO()
    quoting = csv.QUOTE_ALL if rng.random() < 0.2 else csv.QUOTE_MINIMAL
    csv.writer(text, delimiter=rng.choice(list(",;\t ")).item(), quoting=quoting).writerows(records)
    assert rows(read(text.getvalue())) == expected


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("sep", [",", "::"])
@pytest.mark.parametrize("bad", ["1,2", "1,2,3,4", "1,,3", "1,2,x"])
def test_damage_is_found_on_any_line(read, sep, bad):
    for line in range(1, 41, 3):
        lines = ["10,20,3"] * 40
        lines[line - 1] = bad
        with pytest.raises(ValueError, match=f"line {line}:"):
            read("\n".join(lines).replace(",", sep))
