"""read_ratings on archives, folders, workbooks, Parquet and Netflix files, and its limits."""

import gzip
import subprocess
import sys
import zipfile
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

from skcf.datasets import _files, read_ratings

INPUTS = Path(__file__).parents[1] / "input" / "inputs"
TEXT = b"user,item,rating\n1,007,4.5\n2,7,3\n"
TABLE = pd.DataFrame({"user": [1, 2], "item": ["007", "7"], "rating": [4.5, 3]})


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def make_zip(folder, members):
    with zipfile.ZipFile(folder / "data.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return folder / "data.zip"


def make_folder(folder, members):
    for name, content in members.items():
        write(folder / name, content)
    return folder


def make_workbook(folder, sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        page = book.create_sheet(title)
        for row in rows:
            page.append(row)
    book.save(folder / "book.xlsx")
    return folder / "book.xlsx"


def test_gzip_is_known_by_its_content(tmp_path):
    pd.testing.assert_frame_equal(read_ratings(write(tmp_path / "r", gzip.compress(TEXT))), TABLE)


@pytest.mark.parametrize("make", [make_zip, make_folder])
@pytest.mark.parametrize(
    "members",
    [
        {"a/export.csv": TEXT, "__MACOSX/a/._export.csv": b"\0", "README.txt": b"Hello"},
        {"movies.csv": b"1,Up", "Ratings.csv.gz": gzip.compress(TEXT)},
    ],
)
def test_the_ratings_are_found_among_other_files(tmp_path, make, members):
    pd.testing.assert_frame_equal(read_ratings(make(tmp_path, members)), TABLE)


@pytest.mark.parametrize("make", [make_zip, make_folder])
def test_two_candidates_need_member(tmp_path, make):
    path = make(tmp_path, {"a/train.csv": TEXT, "a/test.csv": b"1,2,3\n1,2,x\n"})
    with pytest.raises(ValueError, match=r"a/test\.csv.*a/train\.csv.*member"):
        read_ratings(path)
    pd.testing.assert_frame_equal(read_ratings(path, member="train.csv"), TABLE)
    with pytest.raises(ValueError, match=r"a/test\.csv: line 2"):
        read_ratings(path, member="a/test.csv")


@pytest.mark.parametrize("name", ["ratings.csv", "mv_1.txt"])
def test_of_a_name_that_a_zip_holds_twice_the_last_is_read(tmp_path, name):
    content = TEXT if name == "ratings.csv" else b"1:\n7,4,2005-01-01\n"
    path = make_zip(tmp_path, {name: content.replace(b"4", b"2")})
    with zipfile.ZipFile(path, "a") as archive, pytest.warns(UserWarning, match="Duplicate"):
        archive.writestr(name, content)
    assert read_ratings(path).equals(read_ratings(write(tmp_path / name, content)))


def test_every_column_that_is_read_can_be_changed(tmp_path):
    text = b"user,item,rating,time,count\n1,a,4.5,1700000000,2.5\n2,b,3.0,1700000009,1.5\n"
    frame = read_ratings(write(tmp_path / "ratings.csv", text))
    frame.to_parquet(tmp_path / "ratings.parquet")
    for name in "ratings.csv", "ratings.parquet":
        table = read_ratings(tmp_path / name)
        for column in frame:
            table.loc[0, column] = table.loc[1, column]
        assert table.duplicated().tolist() == [False, True]


def test_cut_archives(tmp_path):
    for content in gzip.compress(TEXT), make_zip(tmp_path, {"r.csv": TEXT}).read_bytes():
        with pytest.raises(ValueError, match="damaged or cut short"):
            read_ratings(write(tmp_path / "cut", content[:-10]))


def test_missing_file(tmp_path):
    with pytest.raises(FileNotFoundError):
        read_ratings(tmp_path / "nothing.csv")


def test_workbook(tmp_path):
    when = pd.Timestamp("2024-02-01 09:30")
    rows = [["Export"], [], ["Film", "Stars", "User", "Date"]]
    rows += [["007", 4.5, 1, when], [], [7, "3", 2, None, "a\nnote"]]
    path = make_workbook(tmp_path, {"About": [["Made in 2024"]], "Data": rows})
    expected = TABLE.assign(time=pd.Series([when, None], dtype="datetime64[us]"))
    pd.testing.assert_frame_equal(read_ratings(path), expected)


def test_two_tables_need_sheet(tmp_path):
    path = make_workbook(tmp_path, {"A": [[1, 2, 3]], "B": [[1, 2, 3], [], [4, 5, "#N/A"]]})
    with pytest.raises(ValueError, match=r"'A', 'B'.* with sheet"):
        read_ratings(path)
    assert read_ratings(path, sheet="A").to_numpy().tolist() == [[1, 2, 3]]
    with pytest.raises(ValueError, match="line 3: the rating '#N/A'"):
        read_ratings(path, sheet="B")


def test_parquet(tmp_path):
    when = pd.Timestamp("2024-02-01 09:30+02:00")
    stored = pd.DataFrame(
        {
            "score": pd.array([4.5, 3], "Float32"),
            "movieId": pd.Categorical(["007", "7"]),
            "userId": [1.0, 2.0],
            "timestamp": [when, None],
        }
    )
    stored.set_index("userId").to_parquet(tmp_path / "r.parquet")
    expected = TABLE.assign(time=pd.Series(["2024-02-01 07:30", None], dtype="datetime64[us]"))
    pd.testing.assert_frame_equal(read_ratings(tmp_path / "r.parquet"), expected)


@pytest.mark.parametrize(
    ("column", "values", "message"),
    [
        ("user", pd.array([1, None], "Int64"), "user id .*is missing"),
        ("user", [1.0, 2.0**53], "user id .* not an exact whole number"),
        ("item", ["a", None], "item id .*is missing"),
        ("rating", pd.array([1, None], "Float64"), "rating .* not a finite number"),
    ],
)
def test_bad_parquet_names_the_row(tmp_path, column, values, message):
    TABLE.assign(**{column: values}).to_parquet(tmp_path / "r.parquet")
    with pytest.raises(ValueError, match=f"row 2: the {message}"):
        read_ratings(tmp_path / "r.parquet")


NETFLIX = pd.DataFrame(
    {
        "user": [11, 12, 11, 13],
        "item": [101, 101, 102, 102],
        "rating": [4.0, 2, 3, 1],
        "time": pd.Series(
            ["2005-09-06", "2005-05-13", "2004-02-01", "2005-10-19"], dtype="datetime64[us]"
        ),
    }
)


def test_netflix_combined_file():
    pd.testing.assert_frame_equal(read_ratings(INPUTS / "netflix-combined.txt"), NETFLIX)


@pytest.mark.parametrize("make", [make_zip, make_folder])
def test_netflix_file_for_each_film(tmp_path, make):
    members = {
        "training_set/mv_0000102.txt": b"102:\r\n11,3,2004-02-01\r\n\r\n13,1,2005-10-19",
        "training_set/mv_0000101.txt": b"101:\n11,4,2005-09-06\n12,2,2005-05-13\n",
        "probe.txt": b"101:\n11\n",
    }
    pd.testing.assert_frame_equal(read_ratings(make(tmp_path, members)), NETFLIX)


def test_netflix_files_agree_on_the_type_of_ids(tmp_path):
    make_folder(tmp_path, {"mv_1.txt": b"1:\n7,4,2005-09-06", "mv_2.txt": b"2:\n07,4,2005-09-06"})
    assert read_ratings(tmp_path)["user"].tolist() == ["7", "07"]


def test_netflix_lists_have_no_ratings(tmp_path):
    probe = read_ratings(INPUTS / "netflix-probe.txt")
    assert probe.to_dict("list") == {"user": [13, 12], "item": [101, 102]}
    qualifying = write(tmp_path / "q.txt", b"100:\n101:\n11,2005-09-06\n12,2005-05-13\n")
    pd.testing.assert_frame_equal(read_ratings(qualifying), NETFLIX[:2].drop(columns="rating"))


@pytest.mark.parametrize("bad", [b"12,x,2005-05-13", b"12,2", b"103", b"12,2,2005-13-05"])
def test_netflix_errors_count_the_film_lines(tmp_path, bad):
    path = write(tmp_path / "n.txt", b"101:\n11,4,2005-09-06\n\n102:\n" + bad)
    with pytest.raises(ValueError, match="line 5:"):
        read_ratings(path)


def test_bombs_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(_files, "ALWAYS_UNPACKED_BYTES", 2**16)
    content = b"1,2,3\n" * 300_000
    far_cell = openpyxl.Workbook()
    far_cell.active["A1"] = far_cell.active["XFD100000"] = 1
    far_cell.save(tmp_path / "far.xlsx")
    pd.DataFrame(1, range(10**6), TABLE.columns).to_parquet(tmp_path / "same.parquet")
    for path in (
        write(tmp_path / "r.gz", gzip.compress(content)),
        make_zip(tmp_path, {"r.csv": content}),
        tmp_path / "far.xlsx",
        tmp_path / "same.parquet",
    ):
        with pytest.raises(ValueError, match="over 200 times its size"):
            read_ratings(path)


def test_other_limits(tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="line 4: longer than the limit of 128 KiB"):
        read_ratings(write(tmp_path / "long", TEXT + b"1," * 2**17))
    with pytest.raises(ValueError, match=r"line 1: .* more columns than the limit"):
        read_ratings(write(tmp_path / "wide", b"1," * 20_000))
    monkeypatch.setattr(_files, "MAX_BYTES", 10)
    with pytest.raises(ValueError, match="over the limit"):
        read_ratings(write(tmp_path / "large", TEXT))


def test_text_needs_no_extra():
    script = (
        "import sys; sys.modules.update(pyarrow=None, openpyxl=None, pooch=None);"
        "from skcf.datasets import read_ratings;"
        "print(read_ratings(sys.argv[1])['item'].tolist())"
    )
    command = [sys.executable, "-c", script, INPUTS / "text-ids.csv"]
    assert subprocess.check_output(command, text=True).strip() == "['007', '7', '034545104X']"


@pytest.mark.parametrize("make", [make_zip, make_folder])
def test_parquet_parts_are_one_table(tmp_path, make):
    parts = {"part.10.parquet": TABLE[1:], "part.2.parquet": TABLE[:1], "part.3.parquet": TABLE[:0]}
    members = {f"train/{name}": part.to_parquet() for name, part in parts.items()}
    members["train/_SUCCESS"] = b""
    pd.testing.assert_frame_equal(read_ratings(make(tmp_path, members)), TABLE)
    path = make(tmp_path, members | {"test/part.0.parquet": TABLE.to_parquet()})
    with pytest.raises(ValueError, match="member, or the folder"):
        read_ratings(path)
    pd.testing.assert_frame_equal(read_ratings(path, member="train"), TABLE)


def test_a_column_in_the_names_of_folders_is_not_lost(tmp_path):
    members = {"date=2024-03-11/part-0.parquet": TABLE.to_parquet()}
    with pytest.raises(ValueError, match=r"pandas\.read_parquet"):
        read_ratings(make_folder(tmp_path, members))
