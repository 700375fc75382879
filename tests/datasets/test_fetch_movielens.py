"""fetch_movielens against a loopback server that holds small made-up archives."""

import hashlib
import io
import re
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pandas as pd
import pytest

from skcf.datasets import _movielens, fetch_movielens

TITLES = {1: "Misérables, Les (1995)", 7: '"Live" Cats: A Show (1998)'}
RATINGS = "5,1,4,881250949\n6,7,3,891717742\n"
DAT = "".join(f"{item}::{title}::Drama|War\n" for item, title in TITLES.items())
CSV_MEMBERS = {
    "ratings.csv": "userId,movieId,rating,timestamp\n" + RATINGS,
    "movies.csv": pd.DataFrame({"title": TITLES, "genres": "War"}).to_csv(index_label="movieId"),
    "tags.csv": "userId,movieId,tag,timestamp\n",
}
MEMBERS = {
    "ml-100k": {
        "u.data": RATINGS.replace(",", "\t"),
        "u.item": DAT.replace("::", "|").encode("latin-1"),
        "u1.base": "1\t1\t1\t881250949\n",
    },
    "ml-1m": {"ratings.dat": RATINGS.replace(",", "::"), "movies.dat": DAT.encode("latin-1")},
    "ml-10m": {
        "ratings.dat": RATINGS.replace(",", "::"),
        "movies.dat": DAT,
        "split_ratings.sh": "",
    },
    **dict.fromkeys(["ml-20m", "ml-25m", "ml-32m", "ml-latest-small"], CSV_MEMBERS),
}


def build_archive(name):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for member, text in MEMBERS[name].items():
            archive.writestr(f"{'ml-10M100K' if name == 'ml-10m' else name}/{member}", text)
    return content.getvalue()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        content = self.server.files[self.path.lstrip("/")]
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[: self.server.cut_at])

    def log_message(self, *args):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files = {f"{name}.zip": build_archive(name) for name in MEMBERS}
        server.requests, server.cut_at = 0, None
        for name in MEMBERS:
            sha256 = hashlib.sha256(server.files[f"{name}.zip"]).hexdigest()
            monkeypatch.setitem(_movielens._SHA256, name, sha256)
        monkeypatch.setattr(_movielens, "_BASE_URL", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("name", MEMBERS)
def test_ratings_and_titles(name, tmp_path):
    data = fetch_movielens(name, tmp_path)
    assert data.ratings.to_dict("list") == {
        "user": [5, 6],
        "item": [1, 7],
        "rating": [4.0, 3.0],
        "time": [pd.Timestamp("1997-12-04 15:55:49"), pd.Timestamp("1998-04-04 19:22:22")],
    }
    assert data.titles.to_dict() == TITLES
    assert data.terms in data.DESCR


def test_one_download_shows_terms_and_progress(server, tmp_path, capsys):
    data = fetch_movielens("ml-1m", tmp_path / "new" / "folder")
    shown = capsys.readouterr().err
    assert "Commercial use needs" in data.terms
    assert data.terms in shown
    assert "100%" in shown
    fetch_movielens("ml-1m", tmp_path / "new" / "folder")
    assert server.requests == 1
    assert capsys.readouterr().err == ""


def test_default_folder_is_that_of_scikit_learn(tmp_path, monkeypatch):
    monkeypatch.setenv("SCIKIT_LEARN_DATA", str(tmp_path))
    fetch_movielens("ml-1m")
    assert (tmp_path / "ml-1m.zip").exists()


def test_interrupted_download_leaves_nothing_and_can_be_repeated(server, tmp_path):
    server.cut_at = 100
    with pytest.raises(OSError, match="Try again"):
        fetch_movielens("ml-1m", tmp_path)
    assert not list(tmp_path.iterdir())
    server.cut_at = None
    assert len(fetch_movielens("ml-1m", tmp_path).ratings) == 2


def test_download_with_wrong_checksum_is_discarded(server, tmp_path):
    server.files["ml-1m.zip"] = server.files["ml-10m.zip"]
    with pytest.raises(OSError, match="checksum, and was discarded"):
        fetch_movielens("ml-1m", tmp_path)
    assert not list(tmp_path.iterdir())


def test_copy_with_wrong_checksum_is_refused_and_kept(tmp_path):
    (tmp_path / "ml-1m.zip").write_bytes(b"mine")
    with pytest.raises(OSError, match=r"checksum\. Delete it"):
        fetch_movielens("ml-1m", tmp_path)
    assert (tmp_path / "ml-1m.zip").read_bytes() == b"mine"


def test_offline_message_says_where_a_copy_goes(server, tmp_path):
    server.shutdown()
    server.server_close()
    path = tmp_path / "ml-1m.zip"
    with pytest.raises(OSError, match=re.escape(f"put a copy of it at {path}")):
        fetch_movielens("ml-1m", tmp_path)
    path.write_bytes(server.files["ml-1m.zip"])
    assert len(fetch_movielens("ml-1m", tmp_path).ratings) == 2


def test_unknown_name_lists_the_choices(tmp_path):
    with pytest.raises(ValueError, match="ml-100k"):
        fetch_movielens("100k", tmp_path)
