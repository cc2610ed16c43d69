"""Reads arrays and data frames, and builds new ones of the same shape and labels, without importing their libraries."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import product
from math import prod
from typing import Any

from autograd.value_array import as_value_array, get_numpy
from autograd.value_frame import get_pandas, is_pandas, make_pandas

SCALAR_TYPES = frozenset({float, int, bool})


class MissingValueError(ValueError):
    """A pandas object with missing values cannot be rebuilt from Values."""


class Labels:
    """A pandas Index that is hashable, and is compared as a whole."""

    def __init__(self, index: Any) -> None:
        self.index = index.copy()  # its name is mutable

    def _make_key(self) -> Any:
        return self.index.dtype, tuple(self.index.names), getattr(self.index, "freq", None)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Labels) and self._make_key() == other._make_key() and self.index.equals(other.index)

    def __hash__(self) -> int:
        return len(self.index)


@dataclass(frozen=True, slots=True)
class ArrayType:
    """Everything about an array but its elements. Calling it with the elements, in row-major order, builds one."""

    shape: tuple[int, ...]
    labels: tuple[Labels | None, ...] = ()  # one per axis for a Series or DataFrame
    name: Any = None  # of a Series
    has_missing: bool = field(default=False, kw_only=True)
    is_matrix: bool = field(default=False, kw_only=True)  # np.matrix, whose * is the matrix product

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def is_plain(self) -> bool:
        return not (self.labels or self.is_matrix)

    def __call__(self, elements: Sequence[Any]) -> Any:
        result = self.wrap(make_vector(elements))
        if len(self.labels) == 2:  # a DataFrame may have bool columns among numeric ones
            for index, element in enumerate(elements[: self.shape[1]]):
                if type(element) is bool and {bool}.issuperset(map(type, elements[index :: self.shape[1]])):
                    result.isetitem(index, result.iloc[:, index].astype(bool))
        return result

    def wrap(self, array: Any) -> Any:
        """Give this shape and these labels to a NumPy array of the same size."""
        array = array.reshape(self.shape)
        if not self.labels:
            return array.view(get_numpy().matrix) if self.is_matrix else as_value_array(array)
        if self.has_missing and array.dtype == object:
            raise MissingValueError(
                "A pandas argument has missing values, which pandas would no longer skip once they are Values. "
                "Call .fillna or .dropna on it first, or pass .to_numpy()."
            )
        return make_pandas(array, [labels and labels.index.copy() for labels in self.labels], self.name)

    def split_rows(self) -> tuple[ArrayType, ArrayType]:
        """Return the types of the first axis and of one row."""
        row_type = ArrayType(self.shape[1:], self.labels[1:], has_missing=self.has_missing)
        return ArrayType(self.shape[:1], self.labels[:1]), row_type

    def append_axes(self, inner: ArrayType) -> ArrayType:
        """Return the type with an `inner` array in place of each element. pandas can label at most two axes."""
        shape = self.shape + inner.shape
        labels = tuple([axis for part in (self, inner) for axis in part.labels or [None] * len(part.shape)])
        return ArrayType(shape, labels if any(labels) and len(shape) <= 2 else ())

    def iter_paths(self) -> Iterator[tuple[Any, ...]]:
        """Iterate over the subscripts that select each element. A DataFrame's column comes before its row."""
        if not self.labels:
            return product(*map(range, self.shape))
        axes = [labels.index.tolist() if labels else range(size) for labels, size in zip(self.labels, self.shape)]
        return (path[::-1] for path in product(*axes))

    def align(self, obj: Any, name: str) -> Any:
        """Return `obj` with its pandas labels in this type's order, or raise ValueError if it has other labels."""
        for axis, (labels, actual) in enumerate(zip(self.labels, obj.axes if is_pandas(obj) else ())):
            if labels and not actual.equals(expected := labels.index):
                if not is_permutation(actual, expected):
                    raise ValueError(
                        f"{name} should have the labels {list(expected)!r:.200}, but has {list(actual)!r:.200}."
                    )
                obj = obj.reindex(expected, axis=axis)
        return obj


def make_vector(elements: Sequence[Any]) -> Any:
    """Return a 1-d NumPy array: numeric if `elements` are plain numbers, and of objects otherwise."""
    np = get_numpy()
    return np.array(elements) if SCALAR_TYPES.issuperset(map(type, elements)) else np.fromiter(elements, object)


def is_permutation(index: Any, other: Any) -> bool:
    """Whether two pandas indexes hold the same unique labels."""
    return bool(len(index) == len(other) and index.is_unique and index.isin(other).all())


def read_array(obj: Any) -> tuple[Any, ArrayType | None]:
    """Return an array or data frame as a NumPy array, with its type. For any other object, the type is None."""
    array, np = to_numpy(obj), get_numpy()
    if np is None or not isinstance(array, np.ndarray) or array.dtype.names:  # records are tuples
        return array, None
    if not is_pandas(obj):
        return array, ArrayType(array.shape, is_matrix=isinstance(array, np.matrix))
    # In an object column, the missing values already are Python objects among Values.
    has_missing = bool(np.any(get_pandas().isna(np.asarray(array)) & np.asarray(obj.dtypes != "O")))
    name = obj.name if obj.ndim == 1 else None
    return array, ArrayType(array.shape, tuple(map(Labels, obj.axes)), name, has_missing=has_missing)


def to_numpy(obj: Any) -> Any:
    """Convert another library's array or data frame to NumPy's, and return any other object unchanged."""
    if hasattr(obj, "toarray"):
        raise TypeError(f"A sparse {type(obj).__name__} is not supported. Convert it with .toarray().")
    if not hasattr(obj, "__array__") or isinstance(obj, type):
        return obj
    if (np := get_numpy()) and isinstance(obj, (np.ndarray, np.generic)):
        return obj
    if is_pandas(obj):
        # A common dtype would turn a missing category into a huge integer.
        return (obj.astype(object) if _has_extension_dtype(obj) and obj.isna().any(axis=None) else obj).to_numpy()
    if names := get_column_names(obj):
        # A common dtype would turn dates into numbers.
        columns = [obj[name].__array__() for name in names]
        if not all(column.dtype.kind in "fiub" for column in columns):
            columns = [get_numpy().fromiter(as_python(column), object) for column in columns]
        return get_numpy().column_stack(columns)
    if getattr(obj, "requires_grad", False):  # PyTorch converts such a tensor only when it is detached
        obj = obj.detach()
    return obj.__array__()


def as_python(obj: Any) -> Any:
    """Convert an array or data frame to nested lists, and return any other object unchanged."""
    if not hasattr(obj, "tolist") or hasattr(obj, "to_numpy"):
        if not hasattr(obj, "__array__"):
            return list(obj) if isinstance(obj, range) else obj
        obj = to_numpy(obj.astype(object) if hasattr(obj, "iterrows") else obj)  # each column keeps its Python type
    if hasattr(obj, "dtype") and (kind := getattr(obj.dtype, "kind", None)) in ("m", "M"):
        obj = obj.astype(f"{kind}8[us]")  # in nanoseconds, tolist would convert dates and durations to ints
    return obj.tolist() if hasattr(obj, "tolist") else obj


def get_column_names(obj: Any) -> list[Any]:
    """Return the column names of a pandas, Polars or Arrow table, and [] for any other object."""
    if is_pandas(obj):  # attribute access would also find labels
        return list(obj.columns) if obj.ndim == 2 else []
    return list(obj.column_names if hasattr(obj, "column_names") else getattr(obj, "columns", ()))


@contextmanager
def suppress_data_dependence() -> Iterator[None]:
    """Abandon a trace if NumPy needs the contents of a mask or an index array, or pandas needs its missing values."""
    try:
        yield
    except MissingValueError:
        pass
    except IndexError as error:
        if "arrays used as indices" not in str(error):
            raise


def _has_extension_dtype(obj: Any) -> bool:
    return not all(isinstance(dtype, get_numpy().dtype) for dtype in (obj.dtypes if obj.ndim == 2 else [obj.dtype]))
