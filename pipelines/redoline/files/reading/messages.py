"""Recognises the messages that SQL*Plus and SQLcl print among the rows. The patterns suit both Python and Arrow."""

import re
from pathlib import Path

from redoline.files.reading.errors import FileError, bad_line

PROMPT = r"(?:SQL|\S+@\S+ ?)>(?: |$)"
PROGRAM = r"SQL\*Plus: |SQLcl: "
BANNER = rf"{PROGRAM}|Copyright \(c\) |Connected to:|Oracle Database \d|Version \d+\.\d+\.\d|Last Successful l"
NO_ROWS = (
    r"(?:no rows selected|Es wurden keine Zeilen ausgewählt|aucune ligne sélectionnée|ninguna fila seleccionada"
    r"|nessuna riga selezionata|não há linhas selecionadas)\.?\s*$"
)
ERROR = r"(?:SQL Error: )?((?:ORA|TNS)-\d{5})|ERROR:\s*$|ERROR at line \d"
_COUNT = (
    r"(\d[\d,.]*) (?:rows? selected|Zeilen? (?:wurden? )?ausgew\S+hlt|lignes? sélectionnées?"
    r"|ligne\(s\) sélectionnée\(s\)|filas? seleccionadas?|rig(?:a|he) selezionat[ae]|linhas? selecionadas?)\.?\s*$"
)
_TIMING = r"Elapsed: \d|Abgelaufen: \d"
_REMARK = (
    r"Disconnected from Oracle |Session altered\.|Commit complete\.|SP2-\d{4}: "
    r"|PL/SQL procedure successfully|Help: https://docs\.oracle"
)
# These can come straight after a row, with no blank line between.
_ENDS_ROWS = f"{PROMPT}|{NO_ROWS}|{ERROR}|{_COUNT}|{_TIMING}"
MESSAGE = rf"^\s*(?:$|{_ENDS_ROWS}|{BANNER}|{_REMARK})"


def as_printed(line: str) -> str:
    """Remove the quotes and empty cells that a spreadsheet adds to a message's line."""
    return line.strip('",;|\t')


def refuse_error(path: Path, line: int, text: str) -> None:
    if found := re.match(ERROR, text.strip()):
        cause = f"Oracle reported {found[1] or 'an error'} while spooling, so rows may be missing."
        raise bad_line(path, line, cause, remedy="Fix that error, and spool again.")


def may_be_feedback(path: Path, line: int) -> FileError:
    remedy = "If it is a row, give --feedback-as-rows. If not, delete the line."
    return bad_line(path, line, "this may be a row, or a message from SQL*Plus.", remedy=remedy)


class Feedback:
    """Tells messages from rows that look like them, and checks the rows read against each `N rows selected.`"""

    def __init__(self, path: Path, *, is_spool: bool, doubtful_are_rows: bool) -> None:
        self._path, self._is_spool, self._doubtful_are_rows = path, is_spool, doubtful_are_rows
        self._confirmed = 0
        # The last line of feedback, and how many rows came before it.
        self._last_line = self._rows_then = -1
        self.has_counted = False

    def takes(self, line: int, text: str, rows_before: int, *, follows_blank: bool, fits_a_row: bool) -> bool:
        """Tell whether a line that matches MESSAGE really is one. Raise if it reports an error or a wrong count."""
        text = as_printed(text).strip()
        count, read = re.match(_COUNT, text), rows_before - self._confirmed
        selected = int(re.sub(r"\D", "", count[1])) if count else None
        is_apart = follows_blank or line == self._last_line + 1
        is_in_place = is_apart or bool(re.match(_ENDS_ROWS, text))
        if not fits_a_row:
            if not (is_in_place or self._is_spool):
                return False
        elif not (is_apart and (self._is_spool or selected == read or rows_before == self._rows_then)):
            if is_in_place and not self._doubtful_are_rows:
                raise may_be_feedback(self._path, line)
            return False
        refuse_error(self._path, line, text)
        if selected not in (None, read):
            cause = f"Oracle selected {selected:,} rows, but the file has {read:,}."
            raise bad_line(self._path, line, cause, remedy="Spool again. If you changed the rows, delete this line.")
        if count or re.match(NO_ROWS, text):
            self._confirmed, self.has_counted = rows_before if count else self._confirmed, True
        self._last_line, self._rows_then = line, rows_before
        return True
