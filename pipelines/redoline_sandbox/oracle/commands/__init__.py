"""Everything that is neither a query nor DML: DDL, administration and PL/SQL."""
