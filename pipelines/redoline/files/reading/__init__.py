"""Reads SQL*Plus spools, CSV and Parquet into exactly typed rows, each with its line or row number."""

from redoline.files.reading.errors import FileError, NoRowsError
from redoline.files.reading.options import ImportOptions
from redoline.files.reading.reader import read_file
from redoline.files.reading.rows import Rows

__all__ = ["FileError", "ImportOptions", "NoRowsError", "Rows", "read_file"]
