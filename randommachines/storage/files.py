"""Saving and loading models."""

import zipfile

import pandas as pd

from randommachines.errors import MemoryLimitError, ModelFileError, RandomMachinesError
from randommachines.models import Model, create_model, get_fit_result, rm_class, rm_reg
from randommachines.storage import archive, file_io
from randommachines.storage.document import deserialize_fit_result, serialize_fit_result
from randommachines.storage.rds import encodings
from randommachines.storage.rds.frames import convert_data_frame
from randommachines.storage.rds.models import convert_model
from randommachines.storage.rds.parser import parse_rds


def save(model: Model, path: file_io.PathOrFile) -> None:
    """Write a model to a file that holds no code, and that every later release loads.

    The file holds the training rows of the formula's variables, with their index, so share it
    only with those who may see them. If saving fails, an existing file is left unchanged.

    Parameters
    ----------
    model : rm_class or rm_reg
    path : str, path or binary file
        Any file name is accepted; `.rm` is the usual extension.

    Examples
    --------
    >>> from randommachines import randomMachines, sim_class
    >>> model = randomMachines("y ~ .", sim_class(75, seed=1), seed=1)
    >>> save(model, "model.rm")
    >>> load("model.rm").lambda_values == model.lambda_values
    True
    """
    file_io.write_bytes(path, archive.build_archive(serialize_fit_result(get_fit_result(model))))


def load(path: file_io.PathOrFile) -> rm_class | rm_reg:
    """Read a model that `save` wrote. No code in the file is ever run.

    A custom `loss_function` is restored as its name. Only fitting needs the function itself.

    Raises
    ------
    RandomMachinesError
        If the file is missing, truncated, altered, not a model, or from a newer release.
    """
    with file_io.open_seekable(path) as stream:
        if encodings.has_rds_signature(stream.read(encodings.SIGNATURE_BYTES)):
            raise ModelFileError(f"Cannot load {path}: if R's saveRDS() wrote it, use readRDS().")
        try:
            return create_model(deserialize_fit_result(archive.read_archive(stream)))
        except MemoryLimitError:
            raise
        except ModelFileError as error:
            raise ModelFileError(f"Cannot load {path}: {error}.") from None
        except zipfile.BadZipFile as error:
            reason = "it is truncated, damaged, or not a file that save() wrote"
            raise ModelFileError(f"Cannot load {path}: {reason} ({error}).") from error
        except Exception as error:  # a modified file can raise anything, at any step
            raise ModelFileError(f"Cannot load {path}: it is damaged ({error!r}).") from error


def readRDS(path: file_io.PathOrFile) -> rm_class | rm_reg | pd.DataFrame:
    """Read a model or a table that R's `saveRDS` wrote. Needs the `data` extra, but not R.

    A model of the R package predicts what it does in R, without refitting. If it cannot, the
    error gives a workaround. Nothing in the file is ever run.

    Returns
    -------
    rm_class, rm_reg or pandas.DataFrame
        A data frame or tibble keeps its factors, dates, timestamps and missing values. Row
        numbers count from 0. A list column that holds R code or other objects, such as fitted
        models, is dropped with a warning. A difftime becomes a timedelta column, and formulas
        count it in the R units that `attrs["difftime_units"]` records under its name.

    Raises
    ------
    RandomMachinesError
        If the file is missing or damaged, holds anything else, or has a column of an
        unsupported class.
    """
    with file_io.open_seekable(path) as stream:
        content = stream.read()
    try:
        value = parse_rds(content)
        if "rm_class" in value.classes or "rm_reg" in value.classes:
            return create_model(convert_model(value))
        if "data.frame" in value.classes:
            return convert_data_frame(value)
        found = f"of class {value.classes[0]!r}" if value.classes else "without a class"
        raise ModelFileError(f"its object is {found}, not a randomMachines model or a data frame")
    except ModelFileError as error:
        raise ModelFileError(f"Cannot read {path}: {error}.") from None
    except RandomMachinesError, ImportError:
        raise
    except Exception as error:  # a malformed object can raise anything, at any step
        reason = "its object lacks the usual structure of its class"
        raise ModelFileError(f"Cannot read {path}: {reason} ({repr(error)[:120]}).") from error
