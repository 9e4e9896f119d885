"""Anonymous PL/SQL blocks: calls, SQL, variables, local procedures, IF, FOR loops and WHEN OTHERS.

Expressions are handed to SQL, with each variable turned into a bind.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

from redoline_sandbox.oracle.commands import procedures
from redoline_sandbox.oracle.errors import OracleError, not_simulated, plsql_error
from redoline_sandbox.oracle.grammar.tokens import Cursor, Token
from redoline_sandbox.oracle.results import Outcome
from redoline_sandbox.oracle.session import Session
from redoline_sandbox.oracle.storage.locators import Locator, located
from redoline_sandbox.oracle.values import types
from redoline_sandbox.oracle.values.python import Typed, bind_value

Step = Callable[[], object]
Tokens = Sequence[Token]


def run_block(session: Session, cursor: Cursor, binds: Mapping[str, Any]) -> Outcome:
    block = _Block(session, cursor, binds)
    try:
        step = block.call() if cursor.accept("CALL") else block.statement()
        cursor.finish()
    except OracleError as error:
        raise error if error.code in (3001, 6550) else plsql_error(f"PLS-00103: {error.message}") from None
    transaction, mark = session.transaction, session.mark()
    try:
        step()
    except OracleError:
        session.undo_to(mark if session.transaction is transaction else 0)
        raise
    return Outcome(assigned=block.assigned)


class _Block:
    def __init__(self, session: Session, cursor: Cursor, binds: Mapping[str, Any]) -> None:
        self._session, self._cursor = session, cursor
        # A bind's name keeps its colon, so that it cannot clash with a variable.
        self._values = {f":{name}": bind_value(each) for name, each in binds.items()}
        self._lob_types: dict[str, types.DataType] = {}
        self._procedures: dict[str, Callable[[list[Typed]], None]] = {}
        self._caught: OracleError | None = None
        self.assigned: dict[str, Typed] = {}

    def _run_sql(self, prefix: str, tokens: Tokens, suffix: str = "") -> Outcome:
        cursor, parts, values = Cursor(tokens), [], []
        while not cursor.done:
            if (number := procedures.accept_constant(cursor)) is not None:
                parts.append(str(number))
                continue
            qualified, token = cursor.peek(-1).key == ".", cursor.take()
            name = _variable_name(token)
            if cursor.at(".") and (field := f"{name}.{cursor.peek(1).key}") in self._values:
                name, cursor.position = field, cursor.position + 2
            if name in self._values and not qualified and not cursor.at(".", "("):
                values.append(self._values[name])
                parts.append(f":{len(values)}")
            else:
                parts.append(token.raw)
        return self._session.execute(f"{prefix} {' '.join(parts)} {suffix}", values)

    def _evaluate(self, tokens: Tokens) -> Typed:
        session = self._session
        limit, session.max_string_bytes = session.max_string_bytes, types.MAX_EXTENDED_BYTES
        try:
            outcome = self._run_sql("SELECT", tokens, "FROM dual")
        finally:
            session.max_string_bytes = limit
        return outcome.fields[0].type, outcome.rows[0][0]

    def _assign(self, target: Token, typed: Typed) -> None:
        self._set(_variable_name(target), typed)
        if target.kind == "bind":
            self.assigned[target.value] = typed

    def _set(self, name: str, typed: Typed) -> None:
        """Only a LOB variable keeps its declared type; others take that of their value."""
        self._values[name] = (self._lob_types.get(name, typed[0]), typed[1])

    def _assign_row(self, targets: Tokens, outcome: Outcome) -> None:
        if len(outcome.rows) > 1:
            raise OracleError(1422, "exact fetch returns too many rows")
        for target, field, each in zip(targets, outcome.fields, outcome.rows[0] if outcome.rows else (), strict=False):
            unlocked = field.type.kind in types.LOBS and not isinstance(each, Locator)
            self._assign(target, (field.type, located(each, None) if unlocked else each))

    def _sequence(self, *ends: str) -> Step:
        steps = [self.statement()]
        while not self._cursor.at(*ends):
            steps.append(self.statement())
        return lambda: [step() for step in steps]

    def statement(self) -> Step:
        step = self._unterminated()
        self._cursor.expect(";")
        return step

    def _unterminated(self) -> Step:
        cursor = self._cursor
        if cursor.at("DECLARE", "BEGIN"):
            return self._block(declares=bool(cursor.accept("DECLARE")))
        if cursor.accept("NULL"):
            return lambda: None
        if cursor.accept("RAISE"):
            return self._raise_again
        if cursor.accept("IF"):
            step = self._if()
            cursor.expect("END IF")
            return step
        if cursor.accept("FOR"):
            return self._for()
        if cursor.accept("EXECUTE IMMEDIATE"):
            text = cursor.until(";", "USING")
            binds = cursor.list_of(lambda: cursor.until(",", ";")) if cursor.accept("USING") else []
            return lambda: self._session.execute(self._evaluate(text)[1], [self._evaluate(each) for each in binds])
        if cursor.at("SELECT"):
            return self._select_into()
        if cursor.at("INSERT", "UPDATE", "DELETE", "MERGE", "COMMIT", "ROLLBACK", "SAVEPOINT"):
            sql = cursor.until(";")
            targets = _returning_targets(sql)
            return lambda: self._assign_row(targets, self._run_sql("", sql))
        if cursor.at("WHILE", "LOOP", "FORALL", "OPEN", "CASE"):
            raise not_simulated(f"{cursor.peek().value} in PL/SQL")
        if cursor.peek(1).key == ":=":
            target, _, source = cursor.take(), cursor.take(), cursor.until(";")
            return lambda: self._assign(target, self._evaluate(source))
        return self.call()

    def _block(self, *, declares: bool) -> Step:
        cursor, declared, is_autonomous = self._cursor, [], False
        while declares and not cursor.at("BEGIN"):
            if cursor.accept("PRAGMA AUTONOMOUS_TRANSACTION"):
                is_autonomous = True
            elif cursor.accept("PROCEDURE"):
                self._declare_procedure()
            else:
                name, of = cursor.name(), cursor.until(":=", ";")
                if of and of[0].key in types.LOBS:
                    self._lob_types[name] = types.DataType(types.Kind(of[0].key))
                declared.append((name, cursor.until(";") if cursor.accept(":=") else None))
            cursor.expect(";")
        cursor.expect("BEGIN")
        body = self._sequence("END", "EXCEPTION")
        handler = self._sequence("END") if cursor.accept("EXCEPTION WHEN OTHERS THEN") else None
        cursor.expect("END")

        def run() -> None:
            for name, initial in declared:
                self._set(name, self._evaluate(initial) if initial else (types.NULL, None))
            try:
                body()
            except OracleError as error:
                if handler is None:
                    raise
                self._caught, self._values["SQLCODE"] = error, (types.NUMBER, -error.code)
                handler()

        def run_in_its_transaction() -> None:
            with self._session.autonomous_transaction() if is_autonomous else nullcontext():
                run()

        return run_in_its_transaction

    def _declare_procedure(self) -> None:
        cursor = self._cursor
        name = cursor.name()
        declarations = cursor.bracketed(lambda: cursor.until(",")) if cursor.at("(") else []
        if any(token.key in ("OUT", "DEFAULT", ":=") for each in declarations for token in each):
            raise not_simulated("OUT parameters and defaults in a local procedure")
        parameters = [each[0].key for each in declarations]
        cursor.expect("IS", "AS")
        body = self._block(declares=True)
        cursor.accept(name)

        def invoke(arguments: list[Typed]) -> None:
            if len(arguments) != len(parameters):
                raise plsql_error(f"PLS-00306: wrong number or types of arguments in call to '{name}'")
            hidden = {each: self._values[each] for each in parameters if each in self._values}
            self._values.update(zip(parameters, arguments, strict=True))
            try:
                body()
            finally:
                self._values = {each: typed for each, typed in self._values.items() if each not in parameters} | hidden

        self._procedures[name] = invoke

    def _raise_again(self) -> None:
        raise self._caught or plsql_error(
            "PLS-00367: a RAISE statement with no exception name must be inside a handler"
        )

    def _if(self) -> Step:
        cursor = self._cursor
        test = cursor.until("THEN")
        cursor.expect("THEN")
        then = self._sequence("ELSIF", "ELSE", "END")
        otherwise = (
            self._if() if cursor.accept("ELSIF") else self._sequence("END") if cursor.accept("ELSE") else lambda: None
        )
        return lambda: then() if self._run_sql("SELECT 1 FROM dual WHERE", test).rows else otherwise()

    def _for(self) -> Step:
        cursor = self._cursor
        name, _ = cursor.name(), cursor.expect("IN")
        if cursor.at("( SELECT"):
            return self._for_each_row(name)
        low = cursor.until("..", "LOOP")
        if not cursor.accept(".."):
            raise not_simulated("FOR loops over named cursors")
        high, _, body = cursor.until("LOOP"), cursor.expect("LOOP"), self._sequence("END")
        cursor.expect("END LOOP")

        def run() -> None:
            for number in range(self._evaluate(low)[1], self._evaluate(high)[1] + 1):
                self._values[name] = (types.NUMBER, number)
                body()

        return run

    def _for_each_row(self, name: str) -> Step:
        cursor = self._cursor
        query, _, body = cursor.group(), cursor.expect("LOOP"), self._sequence("END")
        cursor.expect("END LOOP")

        def run() -> None:
            outcome = self._run_sql("", query)
            for row in outcome.rows:
                for field, each in zip(outcome.fields, row, strict=False):
                    self._values[f"{name}.{field.name}"] = (field.type, each)
                body()

        return run

    def _select_into(self) -> Step:
        cursor = self._cursor
        head, _, targets, tail = (
            cursor.until("INTO"),
            cursor.expect("INTO"),
            cursor.list_of(cursor.take),
            cursor.until(";"),
        )

        def run() -> None:
            outcome = self._run_sql("", [*head, *tail])
            if not outcome.rows:
                raise OracleError(1403, "no data found")
            self._assign_row(targets, outcome)

        return run

    def call(self) -> Step:
        cursor, path = self._cursor, [self._cursor.name()]
        while cursor.accept("."):
            path.append(cursor.name())
        procedure = ".".join(path).removeprefix("SYS.")
        arguments = [] if cursor.accept("( )") or not cursor.at("(") else cursor.bracketed(self._argument)
        if local := self._procedures.get(procedure):
            if any(name for name, _ in arguments):
                raise not_simulated("named arguments to a local procedure")
            return lambda: local([self._evaluate(tokens) for _, tokens in arguments])
        invoke = procedures.find(self._session, procedure)

        def run() -> None:
            result = invoke(
                [self._evaluate(tokens)[1] for name, tokens in arguments if not name],
                {name.lower(): self._evaluate(tokens)[1] for name, tokens in arguments if name},
            )
            if procedure.startswith("DBMS_LOB."):
                self._give_back(next(each for name, each in arguments if name in ("", "LOB_LOC", "DEST_LOB")), result)

        return run

    def _give_back(self, argument: Tokens, lob: Any) -> None:
        """DBMS_LOB's procedures take their LOB IN OUT."""
        name = _variable_name(argument[0])
        if len(argument) > 1 or name not in self._values:
            raise plsql_error("PLS-00363: expression cannot be used as an assignment target")
        of = self._values[name][0]
        self._assign(argument[0], (of, b"" if of.kind is types.Kind.BLOB and lob == "" else lob))

    def _argument(self) -> tuple[str, Tokens]:
        cursor = self._cursor
        name = cursor.take().value if cursor.peek(1).key == "=>" else ""
        cursor.accept("=>")
        return name, cursor.until(",")


def _returning_targets(sql: Tokens) -> Tokens:
    cursor = Cursor(sql)
    cursor.until("RETURNING")
    cursor.until("INTO")
    return cursor.list_of(cursor.take) if cursor.accept("INTO") else ()


def _variable_name(token: Token) -> str:
    return f":{token.value}" if token.kind == "bind" else token.key
