"""`fetch_movielens`: download, cache and read the GroupLens archives."""

import csv
import io
import os
import sys
import zipfile
from pathlib import Path

import pandas as pd
from sklearn.datasets import get_data_home
from sklearn.utils import Bunch

from skcf._utils.checks import check_option
from skcf._utils.extras import import_extra
from skcf.datasets._read import read_ratings

_BASE_URL = "https://files.grouplens.org/datasets/movielens/"

_TERMS = """\
MovieLens is the work of GroupLens Research at the University of Minnesota, and is for research.
Publications must acknowledge it, and must not imply that GroupLens or the university endorses
them. Commercial use needs GroupLens's permission, and so does redistribution unless the README
of the archive allows it. That README has the binding terms.
Cite: F. Maxwell Harper and Joseph A. Konstan (2015), The MovieLens Datasets: History and
Context, ACM Transactions on Interactive Intelligent Systems 5(4), doi:10.1145/2827872."""

_SHA256 = {
    "ml-100k": "50d2a982c66986937beb9ffb3aa76efe955bf3d5c6b761f4e3a7cd717c6a3229",
    "ml-1m": "a6898adb50b9ca05aa231689da44c217cb524e7ebd39d264c56e2832f2c54e20",
    "ml-10m": "813c411ccb6122564edfe752e7f80c4dcc5aa25fa94c93622f6877a7ba252862",
    "ml-20m": "96f243c338a8665f6bcc89c53edf6ee39162a846940de6b7c8c48aeada765ff3",
    "ml-25m": "8b21cfb7eb1706b4ec0aac894368d90acf26ebdfb6aced3ebd4ad5bd1eb9c6aa",
    "ml-32m": "e4a68655d7386b8f95f2f2424b2ff975dfdd15ffd59e0d864a14dca43e99d6ee",
    "ml-latest-small": "696d65a3dfceac7c45750ad32df2c259311949efec81f0f144fdfb91ebc9e436",
}
# The file of ratings, the file of titles and its encoding, in the sets from before CSV.
_OLDER_FILES = {
    "ml-100k": ("u.data", "u.item", "latin-1"),
    "ml-1m": ("ratings.dat", "movies.dat", "latin-1"),
    "ml-10m": ("ratings.dat", "movies.dat", "utf-8"),
}
_CSV_FILES = ("ratings.csv", "movies.csv", "utf-8")


def fetch_movielens(name: str, data_home: str | os.PathLike[str] | None = None) -> Bunch:
    """Load a MovieLens set, downloading it from GroupLens the first time.

    The data is for research, and commercial use needs GroupLens's permission. The terms
    are printed with the download and returned with the data. Needs the ``files`` extra.

    Parameters
    ----------
    name : str
        One of ``"ml-100k"``, ``"ml-1m"``, ``"ml-10m"``, ``"ml-20m"``, ``"ml-25m"``,
        ``"ml-32m"`` and ``"ml-latest-small"``.
    data_home : str or path-like, optional
        The folder that keeps ``NAME.zip``. By default, scikit-learn's data folder.

    Returns
    -------
    data : sklearn.utils.Bunch
        ratings : pandas.DataFrame
            Columns ``user``, ``item``, ``rating`` and ``time``, as from `read_ratings`.
        titles : pandas.Series
            The title of each film, indexed by item id.
        terms : str
            A summary of GroupLens's terms, with the paper to cite.
        DESCR : str
            The size of the set, followed by the terms.

    Raises
    ------
    OSError
        If the download fails or has the wrong checksum. The message says where to put a
        copy of the zip.

    Examples
    --------
    >>> from skcf.datasets import fetch_movielens
    >>> movielens = fetch_movielens("ml-100k")  # doctest: +SKIP
    >>> movielens.titles[1]  # doctest: +SKIP
    'Toy Story (1995)'
    """
    sha256 = _SHA256[check_option("name", name, list(_SHA256))]
    ratings_file, titles_file, encoding = _OLDER_FILES.get(name, _CSV_FILES)
    path = Path(get_data_home(data_home), f"{name}.zip")
    _download_unless_cached(path, sha256)
    ratings = read_ratings(path, member=ratings_file)
    titles = _read_titles(path, titles_file, encoding)
    summary = (
        f"MovieLens {name}: {len(ratings):,} ratings of {ratings['item'].nunique():,} films "
        f"by {ratings['user'].nunique():,} users."
    )
    return Bunch(ratings=ratings, titles=titles, terms=_TERMS, DESCR=f"{summary}\n\n{_TERMS}")


def _download_unless_cached(path: Path, sha256: str) -> None:
    pooch = import_extra("pooch", "files")
    url = _BASE_URL + path.name
    if path.exists():
        if pooch.file_hash(path) == sha256:
            return
        # It may be the user's own copy of a newer release, so it is not overwritten.
        raise OSError(
            f"{path} does not have the expected checksum. Delete it to download it again, or "
            "if it is another release that you trust, pass it to read_ratings."
        )
    print(_TERMS, file=sys.stderr)
    try:
        pooch.retrieve(url, f"sha256:{sha256}", path.name, path.parent, progressbar=True)
    except OSError as error:
        raise OSError(
            f"Could not download {url} ({error}). Try again, or put a copy of it at {path}."
        ) from error
    except ValueError as error:
        raise OSError(
            f"The download of {url} does not have the expected checksum, and was discarded. "
            f"Try again, or put a copy of it at {path}. If GroupLens has replaced the archive, "
            "download it yourself and pass it to read_ratings."
        ) from error


def _read_titles(path: Path, titles_file: str, encoding: str) -> pd.Series:
    """The title of each film in a zip, by item id."""
    with zipfile.ZipFile(path) as archive:
        (member,) = (name for name in archive.namelist() if name.endswith(f"/{titles_file}"))
        text = io.StringIO(archive.read(member).decode(encoding), newline=None)
    if titles_file == "movies.csv":
        rows = list(csv.reader(text))[1:]
    else:
        rows = [line.split("|" if titles_file == "u.item" else "::") for line in text]
    titles = {int(row[0]): row[1].strip() for row in rows if len(row) > 1}
    return pd.Series(titles, name="title").rename_axis("item")
