import weir


@weir.filter
def apply(row: weir.Row) -> bool:
    """Returns True to keep the row, or False to drop it."""
    # if row["flag"] != 0:
    #     return False
    # row.update("email", str.lower)
    return True
