import weir


def mask(email):
    return "***" + email[max(email.find("@"), 0) :]


@weir.filter
def apply(row):
    if row["flag"] != 0:
        return False
    row.update("email", mask)
    return True
