"""The change archive, on a disk or in an object store.

    <database>.<table>/<chain>/base-<scn>.json              written last, so only a whole base has one
                              /base-<scn>/<n>.parquet       all the rows as of that SCN
                              /changes/<first>-<last>.parquet   the changes that committed between two SCNs

A chain has one layout and no break. DDL, a reload or a repair begins another.
"""
