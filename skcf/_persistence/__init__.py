"""Save models to files that last, and load them without running anything from the file."""

import io
import os
import zipfile
import zlib
from typing import IO, Any

from sklearn.utils.validation import check_is_fitted

from skcf._base.estimator import RatingEstimator
from skcf._persistence.archive import read_archive, replacing, write_archive
from skcf._persistence.schema import Decoder, Encoder

# What damaged bytes can raise on their way through zipfile, json and the models' own checks.
_DAMAGE = (
    *(ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RuntimeError),
    *(OSError, EOFError, zipfile.BadZipFile, zlib.error),
)


def save(model: Any, path: str | os.PathLike[str] | IO[bytes]) -> None:
    """Write a fitted estimator or recommender to a file that later versions of skcf can read.

    At a path, the file appears whole or not at all, so a crash or a full disk leaves an earlier
    one intact. It holds the training ratings, with their ids.

    Parameters
    ----------
    model : estimator or Recommender
        One of skcf's own, with plain parameters or the usual splitters.
    path : str, path or binary file
        Where to write. The usual suffix is `.skcf`.

    Raises
    ------
    TypeError
        If the model holds anything else, such as a Pipeline. Nothing is written then.

    Examples
    --------
    >>> from skcf import BaselineCF, load, save
    >>> save(BaselineCF().fit([(1, "a"), (2, "a")], [4, 2]), "model.skcf")
    >>> load("model.skcf").predict([(3, "a")])
    array([3.])
    """
    encoder = Encoder()
    tree = encoder.encode_model(model)
    check_is_fitted(model)
    if isinstance(path, str | os.PathLike):
        with replacing(path) as file:
            write_archive(file, tree, encoder.parts)
    else:
        write_archive(_binary(path), tree, encoder.parts)


def load(path: str | os.PathLike[str] | IO[bytes]) -> Any:
    """Read a model that `save` wrote. No code from the file is run.

    Parameters
    ----------
    path : str, path or binary file
        An open file is left open.

    Returns
    -------
    estimator or Recommender
        It predicts exactly as the saved one did.

    Raises
    ------
    ValueError
        If the file is damaged, altered, too large, or from a newer version of skcf.
    """
    if isinstance(path, str | os.PathLike):
        with open(path, "rb") as file:
            return load(file)
    name = getattr(_binary(path), "name", "this file")
    try:
        tree, read_part = read_archive(path if path.seekable() else io.BytesIO(path.read()))
        model = Decoder(read_part).decode(tree)
        if not (isinstance(model, RatingEstimator) and model.__sklearn_is_fitted__()):
            raise ValueError("It holds no estimator that is fitted.")
    except _DAMAGE as error:
        reason = error if type(error) is ValueError else f"It is damaged ({error!r})."
        raise ValueError(f"Cannot load {str(name)!r} as an skcf model. {reason}") from error
    return model


def _binary(file: Any) -> IO[bytes]:
    """The argument, if it is an open binary file."""
    if isinstance(file, io.TextIOBase) or not (hasattr(file, "read") or hasattr(file, "write")):
        raise TypeError(
            f'path must be a path or a file opened in binary mode ("rb", "wb"), got {file!r}.'
        )
    return file
