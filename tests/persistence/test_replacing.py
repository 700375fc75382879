"""Saving over a file that another process has open, which Windows refuses."""

import errno
import math
import os
import time

import pytest

from skcf import BaselineCF, load, save

OLD, NEW = 2.0, 4.0


def always_predicting(rating):
    return BaselineCF().fit([(1, "a")], [rating])


def saved_rating(path):
    return load(path).predict([(1, "a")])[0]


class Reader:
    """Has the file open for some seconds, on a clock that only `time.sleep` moves."""

    def __init__(self, monkeypatch, path, seconds):
        self.path, self.seconds, self.waited = path, seconds, 0
        self.real_replace, self.seen = os.replace, set()
        monkeypatch.setattr(os, "replace", self.replace)
        monkeypatch.setattr(time, "sleep", self.sleep)

    def replace(self, source, target):
        if self.waited < self.seconds:
            raise PermissionError(errno.EACCES, "Access is denied", str(source))
        self.real_replace(source, target)

    def sleep(self, seconds):
        self.waited += seconds
        self.seen.add(self.path.read_bytes())


@pytest.fixture
def path(tmp_path):
    save(always_predicting(OLD), tmp_path / "model.skcf")
    return tmp_path / "model.skcf"


@pytest.mark.parametrize("seconds", [0.01, 20])
def test_save_waits_for_a_reader_and_keeps_the_old_file_whole(seconds, path, monkeypatch):
    model, before = always_predicting(NEW), path.read_bytes()
    reader = Reader(monkeypatch, path, seconds)
    save(model, path)
    assert saved_rating(path) == NEW
    assert reader.seen == {before}
    assert reader.waited < seconds + 0.1
    assert list(path.parent.iterdir()) == [path]


def test_a_file_that_stays_open_is_unchanged_and_the_advice_works(path, monkeypatch):
    model = always_predicting(NEW)
    reader = Reader(monkeypatch, path, math.inf)
    with pytest.raises(PermissionError, match=r"model\.skcf' in 30 seconds.*Close it there"):
        save(model, path)
    assert reader.waited == pytest.approx(30)
    assert saved_rating(path) == OLD
    assert list(path.parent.iterdir()) == [path]

    reader.seconds = 0
    save(model, path)
    assert saved_rating(path) == NEW
