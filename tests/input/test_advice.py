"""Each error that names an option is raised, its advice is followed, and the result is checked.

`test_every_advice_has_a_case` reads the source, so a new error of that kind needs a case here.
"""

import ast
import inspect
import re
import zipfile
from collections.abc import Callable
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import openpyxl
import pandas as pd
import pytest

import skcf
from skcf import BaselineCF, Recommender
from skcf.datasets import from_matrix, read_ratings
from skcf.model_selection import TimeSplit

INPUTS = Path(__file__).parent / "inputs"
T = pd.Timestamp


class Case(NamedTuple):
    call: Callable[..., Any]  # It fails without options,
    advised: dict[str, Any]  # and with these, all of which its error names,
    expected: Any  # it gives this.


def rows(table):
    return list(table.itertuples(index=False, name=None))


def file(content, **fixed):
    """A call that reads a sample file, or some text or bytes."""
    if isinstance(content, str):
        content = (INPUTS / content).read_bytes() if "\n" not in content else content.encode()
    return lambda **options: rows(read_ratings(BytesIO(content), **fixed | options))


def zipped(members):
    with zipfile.ZipFile(content := BytesIO(), "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


def workbook(sheets):
    book = openpyxl.Workbook()
    for title, row in sheets.items():
        book.create_sheet(title).append(row)
    book.save(content := BytesIO())
    return content.getvalue()


def fitted(X, y=None, **fixed):
    """A call that fits, and returns the users and the items."""

    def fit(sample_weight=None, **options):
        model = Recommender(**fixed | options) if y is None else BaselineCF(**fixed | options)
        model.fit(X, y, sample_weight=sample_weight)
        return model.users_.tolist(), model.items_.tolist()

    return fit


def weighted(sample_weight):
    return partial(fitted([(1, 2), (3, 4)], [5, 1]), sample_weight=sample_weight)


def matrix(cells):
    return lambda **options: rows(from_matrix(cells, **options))


def wide_table(**options):
    table = pd.DataFrame({"ann": [5, 0], "ben": [0, 3], "cy": [1, 0], "di": [0, 0]}, ["Up", "Her"])
    return rows(from_matrix(table, **options)) if options else BaselineCF().fit(table, [1, 1])


def later_rows(X, **options):
    return next(TimeSplit(0.5, **options).split(X))[1].tolist()


def two_files(**options):
    train, test = (read_ratings(BytesIO(x), **options) for x in (b"1,007,5\n1,7,1\n", b"1,7,1\n"))
    model = BaselineCF(item_shrinkage=0).fit(train[["user", "item"]], train["rating"])
    return model.predict(test[["user", "item"]]).round().tolist()


def mixed_ids(**options):
    X = read_ratings(BytesIO(b"1,7\n1,x7\n"), **options) if options else [(1, 7), (1, "x7")]
    return fitted(X, [1, 2])()


def pairs_after_item_first(**options):
    model = BaselineCF().fit(pd.DataFrame({"item": [1, 2], "user": [2, 1]}), [1, 2])
    model.partial_fit(pd.DataFrame([(3, 1)], **options) if options else [(3, 1)], [2])
    return model.users_.tolist(), model.items_.tolist()


def written_times(**options):
    log = pd.DataFrame({"user": 1, "item": [1, 2], "date": ["01/02/2024", "02/01/2024"]})
    return later_rows(log.assign(date=pd.to_datetime(log["date"], **options)) if options else log)


U_I_R = "user,item,rating\n"
U_I_T = "user,item,date\n"
SESSIONS = "visit,item,on\n" + "".join(f"{u},{i},2025-03-0{u}\n" for u in (1, 2) for i in range(4))
NUMBERED = pd.DataFrame({"a1": [1], "b1": [2], "c1": [3], "d1": [4]})
STARS = [1, 2, 3, 4, 5] * 40 + [999]
CASES = {
    # Columns
    "wide table": Case(
        wide_table,
        {"unrated": 0, "rows": "item"},
        [("ann", "Up", 5), ("cy", "Up", 1), ("ben", "Her", 3)],
    ),
    "not a wide table": Case(fitted(NUMBERED, [1]), {"user_col": 2, "item_col": 0}, ([3], [1])),
    "rival items": Case(file("user,artist,track\n1,a,b\n"), {"item_col": "track"}, [(1, "b")]),
    "no such column": Case(file(U_I_R + "1,2,3\n", user_col="x"), {"user_col": 0}, [(1, 2, 3)]),
    "not a column": Case(fitted([(1, 2)], [1], user_col=0.5), {"user_col": 1}, ([2], [1])),
    "one column twice": Case(
        fitted([(1, 2)], [1], user_col=0, item_col=0), {"item_col": 1}, ([1], [2])
    ),
    "no user": Case(file("1,2\n", user_col=False), {"user_col": None}, [(1, 2)]),
    "no ratings": Case(file("user,item,a,b\n1,2,3,4\n"), {"rating_col": False}, [(1, 2)]),
    "counts": Case(file("user,item,a,b\n1,2,3,4\n"), {"count_col": "b"}, [(1, 2, 4)]),
    "wrong rating": Case(file("user,item,rating,b\n1,2,PG,4\n"), {"rating_col": "b"}, [(1, 2, 4)]),
    "large rating": Case(file(U_I_R + "1,2,300000000\n"), {"rating_col": 2}, [(1, 2, 3e8)]),
    "large non-rating": Case(file(U_I_R + "1,2,300000000\n"), {"rating_col": False}, [(1, 2)]),
    "date and clock first": Case(
        file("2025-03-01,08:02:10,1,scone\n"),
        {"user_col": 2, "item_col": 3},
        [(1, "scone", T("2025-03-01 08:02:10"))],
    ),
    "time second": Case(
        file("1,2025-03-01T08:02:10.120Z,700100,0\n"),
        {"item_col": 2, "rating_col": False},
        [(1, 700100, T("2025-03-01 08:02:10.120"))],
    ),
    "no basket": Case(
        file("user,item\n1,7|8\n2,7|9\n3,7|8|9\n"),
        {"item_col": 1},
        [(1, "7|8"), (2, "7|9"), (3, "7|8|9")],
    ),
    "email or id": Case(
        file("session_id,item,email\n7,2,a@example.com\n"), {"user_col": "session_id"}, [(7, 2)]
    ),
    # Times
    "two dates": Case(
        file("user,item,out,back\n1,2,2025-03-01,2025-03-09\n"),
        {"time_col": "out"},
        [(1, 2, T("2025-03-01"))],
    ),
    "neither date": Case(
        file("user,item,out,back\n1,2,2025-03-01,2025-03-09\n"), {"time_col": False}, [(1, 2)]
    ),
    "time of a session": Case(
        lambda **options: file(SESSIONS)(**options)[-1], {"time_col": "on"}, (2, 3, T("2025-03-02"))
    ),
    "date of an account": Case(
        lambda **options: file(SESSIONS)(**options)[-1], {"time_col": False}, (2, 3)
    ),
    "unnamed time": Case(partial(later_rows, [(1, 1, 9), (1, 2, 3)]), {"time_col": 2}, [0]),
    "unreadable time": Case(
        fitted(pd.DataFrame({"user": [1], "item": 2, "time": "week 3"})),
        {"time_col": False},
        ([1], [2]),
    ),
    "day or month in a table": Case(written_times, {"format": "%d/%m/%Y"}, [0]),
    "day or month": Case(
        file(U_I_T + "1,2,01.02.2024 9:30 PM\n"),
        {"time_format": "%d.%m.%Y %I:%M %p"},
        [(1, 2, T("2024-02-01 21:30"))],
    ),
    "day or month beside a clock": Case(
        file("Date,Time,user,item\n01/02/2024,9:30,1,2\n"),
        {"time_format": "%d/%m/%Y"},
        [(1, 2, T("2024-02-01 09:30"))],
    ),
    "bad date": Case(file("1,2,2024-02-30\n"), {"time_col": False}, [(1, 2)]),
    "bad date in digits": Case(file(U_I_T + "1,2,20240230\n"), {"time_col": False}, [(1, 2)]),
    "clock alone": Case(file("user,item,time\n1,2,9:30\n"), {"time_col": False}, [(1, 2)]),
    "day number": Case(
        file(U_I_T + "1,2,45362\n"), {"time_format": "excel"}, [(1, 2, T("2024-03-11"))]
    ),
    "day number beside a clock": Case(
        file("Date,Time,user,item\n45362,9:30,1,2\n"),
        {"time_format": "excel"},
        [(1, 2, T("2024-03-11 09:30"))],
    ),
    "small time": Case(file(U_I_T + "1,2,45362\n"), {"time_col": False}, [(1, 2)]),
    # Ids
    "guests": Case(file("user,item\nNA,2\n1,3\nNA,4\n"), {"missing_ids": "drop"}, [(1, 3)]),
    "lost id": Case(file("user,item\n#N/A,2\n1,3\n"), {"missing_ids": "drop"}, [(1, 3)]),
    "totals": Case(file("1,2\nSum,3\n"), {"id_dtype": str}, [("1", "2"), ("Sum", "3")]),
    "no integer": Case(file("1,a\n", id_dtype=int), {"id_dtype": str}, [("1", "a")]),
    "huge integer": Case(
        file(f"1,{2**63}\n", id_dtype=int), {"id_dtype": str}, [("1", str(2**63))]
    ),
    "integer with a point": Case(file("1,2.0\n"), {"id_dtype": int}, [(1, 2)]),
    "text with a point": Case(file("1,2.0\n"), {"id_dtype": str}, [("1", "2.0")]),
    "exponent": Case(file("1,9.7E+12\n"), {"id_dtype": str}, [("1", "9.7E+12")]),
    "two files": Case(two_files, {"id_dtype": str}, [1]),
    "mixed ids": Case(mixed_ids, {"id_dtype": str}, (["1"], ["7", "x7"])),
    "order of pairs": Case(
        pairs_after_item_first, {"columns": ["user", "item"]}, ([1, 2, 3], [1, 2])
    ),
    # Numbers
    "mark": Case(file(U_I_R + "1,2,?\n1,3,4\n"), {"unrated": "?"}, [(1, 3, 4)]),
    "mark in a matrix": Case(matrix([["?", 4]]), {"unrated": "?"}, [(0, 1, 4)]),
    "mark without ratings": Case(
        file("user,item,price,year\n1,2,0,9\n1,3,4,9\n", unrated=0),
        {"rating_col": "price"},
        [(1, 3, 4)],
    ),
    "decimal": Case(file("1;2;1,250\n"), {"decimal": ","}, [(1, 2, 1.25)]),
    "thousands": Case(file("1;2;1,250\n"), {"decimal": "."}, [(1, 2, 1250)]),
    "other decimal": Case(file("1;2;4,5\n", decimal="."), {"decimal": ","}, [(1, 2, 4.5)]),
    "outside the range": Case(
        fitted([(1, 2)], [6], rating_range=(1, 5)), {"rating_range": (1, 6)}, ([1], [2])
    ),
    "far off the scale": Case(
        fitted([(1, 2)] * len(STARS), STARS), {"rating_range": (1, 999)}, ([1], [2])
    ),
    "too few weights": Case(weighted([1]), {"sample_weight": [1, 1]}, ([1, 3], [2, 4])),
    "times as weights": Case(
        weighted(np.array([1, 2], "m8[s]")), {"sample_weight": [1, 2]}, ([1, 3], [2, 4])
    ),
    "negative weight": Case(weighted([1, -1]), {"sample_weight": [1, 0]}, ([1], [2])),
    "no weight": Case(weighted([0, 0]), {"sample_weight": [0, 1]}, ([3], [4])),
    # Files
    "code page": Case(file(b"1,Zo\xe9\n"), {"encoding": "cp1252"}, [(1, "Zoé")]),
    "wrong code page": Case(
        file(b"1,Zo\x8f\n", encoding="cp1252"), {"encoding": "mac_roman"}, [(1, "Zoè")]
    ),
    "header": Case(file("a,b\nann,Up\n"), {"header": True}, [("ann", "Up")]),
    "no header": Case(file("a,b\nann,Up\n"), {"header": False}, [("a", "b"), ("ann", "Up")]),
    "separator": Case(file("1~2~3\n", header=False), {"sep": "~"}, [(1, 2, 3)]),
    "title": Case(file("1,2\n3,4,1\n5,6,2\n"), {"skiprows": 1}, [(3, 4, 1), (5, 6, 2)]),
    "two files in a zip": Case(
        file(zipped({"a.csv": "1,2\n", "b.csv": "3,4\n"})), {"member": "b.csv"}, [(3, 4)]
    ),
    "unlike parts": Case(
        file(zipped({"mv_1.txt": "1:\n7,5\n", "mv_2.txt": "2:\n8\n"})),
        {"member": "mv_1.txt"},
        [(7, 1, 5)],
    ),
    "two sheets": Case(
        file(workbook({"A": [1, 2, 3], "B": [4, 5, 1]})), {"sheet": "B"}, [(4, 5, 1)]
    ),
}


def error_of(case):
    with pytest.raises((ValueError, TypeError)) as error:
        case.call()
    return str(error.value)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_following_the_advice_gives_the_right_result(case):
    message = error_of(case)
    for option, value in case.advised.items():
        # An option that is also a plain word, such as rows or header, must be shown as an option.
        named = rf"\b{option}\b" if "_" in option else rf"\b{option}=|\b([Ss]et|with) {option}\b"
        assert re.search(named, message)
        if value is False or str(value).startswith("%"):  # Nobody could guess these.
            assert f"{option}={value}" in message.replace('"', "")
    assert case.call(**case.advised) == case.expected


def pieces_of_advice():
    """Each piece of literal text in the source, docstrings apart, that names an option."""
    options = [x for f in (read_ratings, from_matrix) for x in inspect.signature(f).parameters]
    options += ["rating_range", "sample_weight"]
    # An option that is also a plain word, such as header, counts after "set" and "with".
    always = "|".join(option for option in options if "_" in option)
    advice = rf"_col\b|\b({always})\b|\b([Ss]et|with) ({'|'.join(options)})\b|\b[a-z_]+="
    # These say what an argument may be, or are not about options.
    others = r"^\w+ must be .*(got |one of )$|\(shape=|regex=False"
    package = Path(skcf.__file__).parent
    for path in [*package.glob("_input/*.py"), *package.glob("datasets/*.py")]:
        nodes = list(ast.walk(ast.parse(path.read_text("utf-8"))))
        docstrings = [node.value for node in nodes if isinstance(node, ast.Expr)]
        for node in nodes:
            text = node.value if isinstance(node, ast.Constant) and node not in docstrings else ""
            is_sentence = isinstance(text, str) and " " in text
            if is_sentence and re.search(advice, text) and not re.search(others, text):
                yield from text.split("{}")


def test_every_advice_has_a_case():
    messages = "\n".join(map(error_of, CASES.values()))
    pieces = list(pieces_of_advice())
    assert len(pieces) > 40
    assert [piece for piece in pieces if piece not in messages] == []
