import errno
import hashlib
import io
import json
import os
import pickle
import re
import subprocess
import sys
import zipfile
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, ShuffleSplit
from sklearn.pipeline import make_pipeline

import skcf
from skcf import BaselineCF, BlendedCF, Recommender, UVFactorization, load, save
from skcf._blend.combiner import Linear
from skcf._persistence.archive import part_name
from skcf._persistence.records import FORMS, MODEL_OF, Form
from skcf._utils.records import NEVER_SAVED, Record
from skcf.model_selection import PerUserKFold, TimeSplit
from tests.estimators import MAKERS, quick_blend
from tests.saved_models import answers, sample_log

VERSION_1 = Path(__file__).parents[1] / "data" / "format_1"
VERSION_2 = VERSION_1.with_name("format_2")
VERSION_3 = VERSION_1.with_name("format_3")


def test_a_fresh_process_gives_the_same_bits(ratings, queries, tmp_path):
    X, queries = (table.astype({"user": str}) for table in (ratings[0], queries))
    models = {name: make() for name, make in MAKERS.items()}
    models["recommender"] = Recommender(quick_blend())
    for name, model in models.items():
        model.fit(X, ratings[1]).partial_fit([("né 映", 2**70), ("3", 1)], [7, 2])
        save(model, tmp_path / f"{name}.skcf")
    queries.to_pickle(tmp_path / "queries")
    script = (
        "import pathlib, pickle, sys, pandas, skcf; from tests.saved_models import answers\n"
        "folder = pathlib.Path(sys.argv[1]); X = pandas.read_pickle(folder / 'queries')\n"
        "found = {path.stem: answers(skcf.load(path), X) for path in folder.glob('*.skcf')}\n"
        "sys.stdout.buffer.write(pickle.dumps(found))"
    )
    command = [sys.executable, "-c", script, tmp_path]
    found = pickle.loads(subprocess.check_output(command, cwd=Path(__file__).parents[2]))
    assert found == {name: answers(model, queries) for name, model in models.items()}


def assert_same_but_for_lists(model, pairs, wanted, rtol):
    """An old file's list model is learnt again, so only the scores of its lists may differ."""
    found = answers(model, pairs)
    if isinstance(model, Recommender):
        top = model.recommend(pairs["user"], n=2)
        first = len(pairs) if hasattr(model, "predict") else 0
        del found[first : first + len(top)], wanted[first : first + len(top)]
        assert top["score"].between(0, 1, inclusive="neither").all()
        if "rating" in top:
            assert_array_equal(top["rating"], model.predict(top[["user", "item"]]))
    assert_allclose(found, wanted, rtol=rtol)


@pytest.mark.parametrize(
    "name", [name for name in skcf.__all__ if hasattr(getattr(skcf, name), "fit")]
)
def test_format_version_1_still_loads(name):
    expected = json.loads((VERSION_1 / "expected.json").read_text())
    model, pairs = load(VERSION_1 / f"{name}.skcf"), pd.DataFrame(expected["queries"])
    assert type(model).__name__ == name
    assert_same_but_for_lists(model, pairs, expected[name], rtol=1e-4)
    assert "newcomer" in model.partial_fit(pairs[:1].assign(user="newcomer"), [3]).users_


@pytest.mark.parametrize("path", sorted(VERSION_2.glob("*.skcf")), ids=lambda path: path.stem)
def test_format_version_2_still_loads(path):
    expected = json.loads((VERSION_2 / "expected.json").read_text())
    model, pairs = load(path), pd.DataFrame(expected["queries"])
    assert_same_but_for_lists(model, pairs, expected[path.stem], rtol=1e-3)
    rating = [3] if hasattr(model, "predict") else None
    assert "newcomer" in model.partial_fit(pairs[:1].assign(user="newcomer"), rating).users_


@pytest.mark.parametrize("path", sorted(VERSION_3.glob("*.skcf")), ids=lambda path: path.stem)
def test_format_version_3_still_loads(path):
    expected = json.loads((VERSION_3 / "expected.json").read_text())
    model, pairs = load(path), pd.DataFrame(expected["queries"])
    assert_allclose(answers(model, pairs), expected[path.stem], rtol=1e-3)
    rating = [3] if hasattr(model, "predict") else None
    assert "newcomer" in model.partial_fit(pairs[:1].assign(user="newcomer"), rating).users_


def assert_every_estimator_and_record_is_in(folder):
    paths = list(folder.glob("*.skcf"))
    text = "".join(members_of(path)["manifest.json"].decode() for path in paths)
    assert set(re.findall(r'"record": "(.+)"', text)) == set(FORMS)
    assert {path.stem for path in paths} > {cls.__name__ for cls in MODEL_OF}


def test_the_version_3_samples_hold_every_estimator_and_record():
    assert_every_estimator_and_record_is_in(VERSION_3)


def test_a_version_2_list_model_is_learnt_again_from_its_events():
    X, _ = sample_log()
    is_kept = X["user"] != "u29"
    fresh = Recommender().fit(X[is_kept], sample_weight=1 + X.index[is_kept] % 3)
    loaded = load(VERSION_2 / "events.skcf")
    for options in {}, {"exclude_seen": False}, {"at": 1000}:
        assert loaded.recommend(**options).equals(fresh.recommend(**options))


def test_the_version_2_samples_become_every_estimator_and_record(tmp_path):
    for path in VERSION_2.glob("*.skcf"):
        save(load(path), tmp_path / path.name)
        assert answers(load(tmp_path / path.name), QUERIES) == answers(load(path), QUERIES)
    assert_every_estimator_and_record_is_in(tmp_path)


@pytest.mark.parametrize(
    "model",
    [
        quick_blend(cv=KFold(2, shuffle=True, random_state=0), uv="drop"),
        BlendedCF([("b", BaselineCF())], cv=ShuffleSplit(2), rating_range=[0, np.float32(5)]),
        BlendedCF([("b", BaselineCF())], cv=PerUserKFold(np.int64(2))),
        BlendedCF([("b", BaselineCF())], cv=TimeSplit(cutoff=pd.Timestamp(10**12)), time_col=2),
        UVFactorization(n_factors=2, init=np.eye(2, 50).T, random_state=0),
    ],
)
def test_parameters_survive(model, ratings, tmp_path):
    X = ratings[0].assign(time=np.arange(1500))
    save(model.fit(X, ratings[1]), tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert type(loaded.get_params().get("cv")) is type(model.get_params().get("cv"))
    save(loaded, tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "model").read_bytes()


def test_parameters_set_after_fit_do_not_change_the_saved_model(ratings, queries, tmp_path):
    model = skcf.SlopeOneCF().fit(*ratings)
    expected = model.predict(queries)
    save(model.set_params(item_shrinkage=1, n_item_neighbors=2), tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").predict(queries), expected)


class Subclass(BaselineCF):
    pass


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(BaselineCF()),
        BlendedCF([("ridge", Ridge())]),
        Recommender(make_pipeline(BaselineCF())),
        UVFactorization(random_state=np.random.RandomState(0)),
        Subclass(),
    ],
)
def test_what_cannot_be_stored_is_refused_before_writing(model, ratings, tmp_path):
    with pytest.raises(TypeError, match=r"skops.*joblib"):
        save(model.fit(*ratings), tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_a_recommender_as_a_member_is_refused_and_the_advice_works(ratings, queries, tmp_path):
    blend = BlendedCF([("inner", Recommender(BaselineCF()))], cv=2, random_state=0).fit(*ratings)
    expected = blend.predict(queries)
    with pytest.raises(TypeError, match=r"Recommender as a member.*its own estimator in its place"):
        save(blend, tmp_path / "model")
    assert not list(tmp_path.iterdir())
    save(blend.set_params(inner=BaselineCF()).fit(*ratings), tmp_path / "model")
    assert_allclose(load(tmp_path / "model").predict(queries), expected)


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "model.skcf"
    path.write_bytes((VERSION_1 / "Recommender.skcf").read_bytes())
    return path


def test_a_full_disk_leaves_the_earlier_file(saved, ratings, monkeypatch):
    def fail(*_, **__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before = saved.read_bytes()
    with pytest.raises(NotFittedError):
        save(BaselineCF(), saved)
    monkeypatch.setattr(np.lib.format, "write_array", fail)
    with pytest.raises(OSError, match="No space"):
        save(BaselineCF().fit(*ratings), saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_a_kill_leaves_the_earlier_file(saved):
    before = saved.read_bytes()
    script = (
        "import os, sys, numpy, skcf; model = skcf.load(sys.argv[1])\n"
        "numpy.lib.format.write_array = lambda *_, **__: os._exit(9)\n"
        "skcf.save(model, sys.argv[1])"
    )
    assert subprocess.run([sys.executable, "-c", script, saved]).returncode == 9
    assert saved.read_bytes() == before


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX modes and links")
def test_saving_keeps_a_private_file_private_and_a_link_a_link(saved, ratings):
    saved.chmod(0o600)
    (link := saved.with_name("link")).symlink_to(saved)
    save(BaselineCF().fit(*ratings), link)
    assert link.is_symlink()
    assert saved.stat().st_mode & 0o777 == 0o600
    assert isinstance(load(saved), BaselineCF)


def members_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rewrite(path, members, manifest=None, compression=zipfile.ZIP_STORED):
    """Write a sound zip; with a `manifest`, one whose checksum is right too."""
    if manifest is not None:
        text = json.dumps(manifest).encode()
        members = members | {
            "manifest.json": text,
            "manifest.sha256": hashlib.sha256(text).hexdigest(),
        }
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def loads_or_is_refused(path):
    try:
        return load(path)
    except ValueError as error:
        message = str(error)
    assert message.startswith(f"Cannot load {str(path)!r}")


QUERIES = pd.DataFrame({"user": ["u1", "u7", "new"], "item": [2, 5, 1], "time": [10, 500, 90]})


def test_damaged_bytes_never_give_a_wrong_answer(saved):
    random, whole, expected = (
        np.random.default_rng(0),
        saved.read_bytes(),
        answers(load(saved), QUERIES),
    )
    for length in random.integers(0, len(whole), 30):
        saved.write_bytes(whole[:length])
        assert loads_or_is_refused(saved) is None
    # The zip's own directory is at the end.
    for position in [*random.integers(0, len(whole), 50), *random.integers(-3000, 0, 50)]:
        damaged = bytearray(whole)
        damaged[position] ^= 1 << random.integers(8)
        saved.write_bytes(damaged)
        if model := loads_or_is_refused(saved):
            assert answers(model, QUERIES) == expected


def test_any_altered_or_missing_member_is_refused(saved):
    save(load(saved), saved)  # The migration leaves some of version 1's members unused.
    members = members_of(saved)
    for name, content in members.items():
        altered = content[:-3] + bytes([content[-3] ^ 1]) + content[-2:]
        for changed in members | {name: altered}, {k: v for k, v in members.items() if k != name}:
            rewrite(saved, changed)
            assert loads_or_is_refused(saved) is None


def places(node):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(child, dict | list):
            yield from places(child)


@pytest.mark.parametrize("version", [1, 3])
def test_inconsistent_files_with_right_checksums_never_crash(version, saved):
    if version == 3:
        save(load(saved), saved)
    random, members = np.random.default_rng(0), members_of(saved)
    n_refused = 0
    for trial in range(100):
        manifest, extra = json.loads(members["manifest.json"]), {}
        choices = list(places(manifest["model"]["fitted"]))
        # Other names for the columns would make a sound model, which refuses our queries.
        choices = [(node, key) for node, key in choices if node[key] not in list(QUERIES)]
        arrays = [(node, key) for node, key in choices if str(node[key]).endswith(".npy")]
        node, key = random.choice(np.array(arrays if trial % 2 else choices, dtype=object))
        if trial % 2:
            array = np.load(io.BytesIO(members[node[key]]))
            large = np.full_like(array, np.nan if array.dtype.kind == "f" else 60_000)
            variants = array[1:], array[::-1], array[None], array.astype(np.int8), large
            array, buffer = np.ascontiguousarray(variants[random.integers(5)]), io.BytesIO()
            np.save(buffer, array)
            node[key] = part_name(array)
            extra = {node[key]: buffer.getvalue()}
        else:
            other, other_key = choices[random.integers(len(choices))]
            values = None, -1, 0, 10**12, "x", json.loads(json.dumps(other[other_key]))
            node[key] = values[random.integers(len(values))]
        rewrite(saved, members | extra, manifest)
        if model := loads_or_is_refused(saved):
            assert np.isfinite(answers(model, QUERIES)).all()
        n_refused += model is None
    assert n_refused > 50


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 4}, "version 4.*upgrade skcf"),
        ({"format": "other"}, "not written by skcf"),
        ({"model": {"class": "os.system", "with": {"command": "exit"}}}, "does not build"),
        ({"model": {"class": "KFold", "with": {}}}, "no estimator"),
    ],
)
def test_foreign_and_newer_files_are_named(saved, change, message):
    members = members_of(saved)
    rewrite(saved, members, json.loads(members["manifest.json"]) | change)
    with pytest.raises(ValueError, match=message):
        load(saved)


def test_pickles_are_never_opened(saved):
    members, buffer = members_of(saved), io.BytesIO()
    np.save(buffer, np.array([{}], dtype=object))
    rewrite(
        saved, {name: buffer.getvalue() if ".npy" in name else members[name] for name in members}
    )
    with pytest.raises(ValueError, match="header of its array"):
        load(saved)
    saved.write_bytes(pickle.dumps(BaselineCF()))
    with pytest.raises(ValueError, match="not written by skcf"):
        load(saved)


def test_absurd_sizes_are_refused(saved, monkeypatch):
    members, header = members_of(saved), io.BytesIO()
    rewrite(saved, members, compression=zipfile.ZIP_DEFLATED)
    assert isinstance(load(saved), Recommender)
    rewrite(saved, members | {"padding": bytes(2**26)}, compression=zipfile.ZIP_DEFLATED)
    with pytest.raises(ValueError, match="unpacks to over 100 times"):
        load(saved)

    declared = {"descr": "<f8", "fortran_order": False, "shape": (10**13,)}
    np.lib.format.write_array_header_1_0(header, declared)
    rewrite(
        saved, {name: header.getvalue() if ".npy" in name else members[name] for name in members}
    )
    with pytest.raises(ValueError, match="header of its array"):
        load(saved)

    with zipfile.ZipFile(saved, "a") as archive:
        archive.writestr("vast", b"")
        archive.getinfo("vast").file_size = 2**40
    with pytest.raises(ValueError, match="limits are 64 GiB"):
        load(saved)


def test_open_files_work_like_paths(saved):
    class Pipe(io.BytesIO):
        def seekable(self):
            return False

    with open(saved, "rb") as file:
        model = load(file)
        assert not file.closed
    save(model, saved)
    save(model, buffer := io.BytesIO())
    assert buffer.getvalue() == saved.read_bytes()
    assert answers(load(Pipe(buffer.getvalue())), QUERIES) == answers(model, QUERIES)
    with open(saved) as text, pytest.raises(TypeError, match="binary mode"):
        load(text)
    with pytest.raises(ValueError, match=r"this file.*cut short"):
        load(io.BytesIO(buffer.getvalue()[:500]))


def test_every_field_of_a_record_has_a_saved_name():
    for form in FORMS.values():
        names = {field.name for field in fields(form.cls) if field.metadata != NEVER_SAVED}
        assert names == set(form.attributes.values())


def test_files_outlast_renamed_classes_and_new_fields(saved, monkeypatch):
    class Renamed(Record):
        coefficients: np.ndarray
        intercept: float
        added: int = 7

        def predict(self, columns):
            return Linear(self.coefficients, self.intercept).predict(columns)

        weights = property(lambda self: self.coefficients)

    expected = answers(load(saved), QUERIES)
    save(load(saved), saved)
    monkeypatch.setitem(FORMS, "linear", Form(Renamed, "weights=coefficients intercept added"))
    monkeypatch.setattr("skcf._persistence.schema._conforms", lambda *_: True)
    model = load(saved)
    assert model.estimator_._state.model.combiner.linear.added == 7
    assert answers(model, QUERIES) == expected


def test_files_hold_no_padding(ratings, tmp_path):
    save(UVFactorization(n_factors=3).fit(*ratings), tmp_path / "model")
    parts = [part for name, part in members_of(tmp_path / "model").items() if ".npy" in name]
    shapes = {np.load(io.BytesIO(part)).shape for part in parts}
    assert {shape for shape in shapes if len(shape) == 2} == {(81, 5), (51, 5)}


def test_version_1_models_keep_the_plain_formulas_when_fitted_again():
    recommender = load(VERSION_1 / "Recommender.skcf")
    for members in recommender.estimator._named_members(), recommender.estimator_.named_estimators_:
        assert members["neighborhood"].baseline_weight == members["uv"].alpha_power == 0
    for name in "NeighborhoodCF", "SlopeOneCF", "PearsonCF":
        assert load(VERSION_1 / f"{name}.skcf").baseline_weight == 0


def test_version_1_members_follow_their_owner_s_threads(saved):
    members = members_of(saved)
    manifest = json.loads(members["manifest.json"])
    manifest["model"]["with"]["n_jobs"] = 4
    blend = manifest["model"]["fitted"]["with"]["model"]["with"]["estimator"]
    for pair in blend["fitted"]["with"]["model"]["with"]["members"]["tuple"]:
        blend["with"]["n_jobs"] = pair["tuple"][1]["with"]["n_jobs"] = 4
    rewrite(saved, members, manifest)
    assert load(saved).set_params(n_jobs=1).estimator_.named_estimators_.uv.n_jobs == 1


def test_a_version_1_blend_that_was_given_milliseconds(tmp_path):
    """Version 1 took them for seconds, so it answered as the sample does on the same gaps."""
    start, path = 1_700_000_000_000, tmp_path / "model.skcf"
    members = members_of(VERSION_1 / "BlendedCF.skcf")
    manifest = json.loads(members["manifest.json"])
    times = manifest["model"]["fitted"]["with"]["model"]["with"]["ratings"]["with"]["times"]
    stamps = np.load(io.BytesIO(members[times["array"]])) + start
    np.save(buffer := io.BytesIO(), stamps)
    times["array"] = part_name(stamps)
    rewrite(path, members | {times["array"]: buffer.getvalue()}, manifest)
    model, later = load(path), QUERIES.assign(time=QUERIES["time"] + start)
    assert_allclose(model.predict(later), load(VERSION_1 / "BlendedCF.skcf").predict(QUERIES))
    correction = pd.DataFrame({"user": model.users_[0], "item": model.items_, "time": start + 9000})
    held = model.partial_fit(correction, [1] * len(correction))._state.model.ratings
    assert (held.values[: len(correction)] == 1).all()
