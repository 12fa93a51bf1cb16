"""The data frames in an RDS or RData file, through the library rdata."""

import bz2
import gzip
import lzma
import re
import struct
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray
from rdata import conversion, parser
from rdata.parser._xdr import ParserXDR

PACKINGS = {b"\x1f\x8b": gzip, b"BZ": bz2, b"\xfd7": lzma}  # by a file's first bytes
LONG = 1000  # strings in a vector; shorter ones are left to rdata
TWO_INTEGERS = struct.Struct(">ii")
CHAR, LATIN1 = parser.RObjectType.CHAR.value, parser.CharFlags.LATIN1 << 12


def data_frames(path: Path, encoding: str) -> dict[str, pd.DataFrame]:
    """The data frame of an RDS file, or all those of an RData file or of a saved list."""
    content = path.read_bytes()
    if packing := PACKINGS.get(content[:2]):
        content = packing.decompress(content)
    classes = {**conversion.DEFAULT_CLASS_MAP, "integer64": _integer64, "factor": _factor}
    classes |= {"ordered": _factor, "data.frame": _data_frame}
    with warnings.catch_warnings(action="ignore"):  # of each class that it reads as a plain vector
        is_usual = re.match(rb"(RDX\d\n)?X\n", content)
        tree = (
            _Parser(content, is_usual.end()).parse_all() if is_usual else parser.parse_data(content)
        )
        saved = conversion.convert(tree, constructor_dict=classes, default_encoding=encoding)
    objects = saved if isinstance(saved, dict) else {"": saved}
    return {str(name): x for name, x in objects.items() if isinstance(x, pd.DataFrame)}


class _Parser(ParserXDR):
    """Reads a column of text in one loop. rdata itself builds three objects for every cell."""

    def __init__(self, content: Any, start: int) -> None:
        altreps = parser.DEFAULT_ALTREP_MAP
        super().__init__(content, expand_altrep=True, altrep_constructor_dict=altreps)
        self.content = content
        self.file.seek(start)

    def parse_R_object(self, *arguments: Any, **keywords: Any) -> parser.RObject:
        parsed = super().parse_R_object(*arguments, **keywords)
        if parsed.info.type is parser.RObjectType.STR and isinstance(parsed.value, np.ndarray):
            parsed.info.type = parser.RObjectType.REAL  # whose array rdata passes on as it is
        return parsed

    def _parse_vector_value(self, *arguments: Any, **keywords: Any) -> Any:
        start = self.file.tell()
        with suppress(UnicodeDecodeError, struct.error):
            length, first_flags = TWO_INTEGERS.unpack_from(self.content, start)
            if length >= LONG and first_flags & 0xFF == CHAR:
                return self._strings(start + 4, length)
        return super()._parse_vector_value(*arguments, **keywords)

    def _strings(self, end: int, length: int) -> Any:
        """Each is its flags, its size and its bytes. NA has the size -1."""
        content, strings = self.content, []
        for _ in range(length):
            flags, size = TWO_INTEGERS.unpack_from(content, end)
            start = end + 8
            end = start if size < 0 else start + size
            text = content[start:end].decode("latin-1" if flags & LATIN1 else "utf-8")
            strings.append(None if size < 0 else text)
        self.file.seek(end)
        return np.array(strings, dtype=object)


def _data_frame(columns: dict[str, Any], attributes: Any) -> pd.DataFrame:
    """Only the plain columns: a matrix or list among them should not spoil the others."""
    plain = {}
    for name, values in columns.items():
        if np.ma.isMaskedArray(values):
            values = np.ma.filled(
                values.astype(object if values.dtype.kind in "OU" else float), np.nan
            )
        if getattr(values, "shape", ())[1:] == (1,):  # as `scale` leaves a column
            values = np.ravel(values)
        if getattr(values, "ndim", None) == 1:
            plain[str(name)] = values if isinstance(values, ExtensionArray) else np.asarray(values)
    return pd.DataFrame(plain, copy=False)


def _factor(codes: Any, attributes: Any) -> pd.Categorical:
    levels = np.ma.masked_array(attributes["levels"]).tolist()
    dtype = pd.CategoricalDtype(  # `addNA` makes NA a level, which pandas does not allow
        ["<NA>" if level is None else level for level in levels], "ordered" in attributes["class"]
    )
    return pd.Categorical.from_codes(np.ma.filled(codes, 0) - 1, dtype=dtype)


def _integer64(doubles: Any, attributes: Any) -> Any:
    """bit64, and so data.table, keeps large integers in the bits of doubles."""
    integers = np.asarray(doubles, dtype=np.float64).view(np.int64)
    return pd.arrays.IntegerArray(integers, integers == np.iinfo(np.int64).min)
