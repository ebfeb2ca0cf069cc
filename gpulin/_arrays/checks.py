"""Errors about a matrix's contents, worded once for every device."""

import numpy as np

# Products square the entries and multiply by C, which has to stay far from overflow.
_LARGEST_SQUARE = {np.dtype(np.float32): 1e30, np.dtype(np.float64): 1e100}


def malformed_sparse(cause: str) -> ValueError:
    return ValueError(
        f"X is a malformed sparse matrix: {cause}. Rebuild it from its rows, columns and values."
    )


def check_feature_squares(
    squares: np.ndarray, dtype: np.dtype, columns: np.ndarray | None = None
) -> None:
    """Refuse NaN, infinity and huge values, all of which show in the columns' squared norms."""
    if squares.max() <= _LARGEST_SQUARE[dtype]:
        return
    place = int(np.argmax(squares))
    column = place if columns is None else int(columns[place])
    if np.isnan(squares[place]):
        raise ValueError(
            f"X contains NaN, in column {column}. Drop those rows, or fill the gaps with "
            "sklearn.impute.SimpleImputer."
        )
    raise ValueError(
        f"X contains infinity or values too large for {dtype}, in column {column}. Remove them, "
        "or rescale with sklearn.preprocessing.MaxAbsScaler."
    )


def unscorable() -> ValueError:
    return ValueError(
        "Scores are not finite: X contains NaN, infinity or huge values, or coef_ was given some. "
        "Drop those rows, or fill the gaps with sklearn.impute.SimpleImputer."
    )
