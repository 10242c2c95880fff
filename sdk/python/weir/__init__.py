"""Write plugins for weir in Python.

A filter is a function of one row. weir runs both images of an update through it, and works out
what to insert, update and delete.

    @weir.filter
    def active_users(row: weir.Row) -> bool:
        row.update("email", str.lower)
        return row["flag"] == 0
"""

from ._changes import Changes, Message
from ._errors import Fatal, Reject, Retry
from ._roles import Alert, Batch, Change, Config, Position, alerter, converter, filter, loader
from ._row import Record, Row
from ._table import Column, Output, Schema, Table

__all__ = [
    "Alert",
    "Batch",
    "Change",
    "Changes",
    "Column",
    "Config",
    "Fatal",
    "Message",
    "Output",
    "Position",
    "Record",
    "Reject",
    "Retry",
    "Row",
    "Schema",
    "Table",
    "alerter",
    "converter",
    "filter",
    "loader",
]
