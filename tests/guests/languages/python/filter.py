from datetime import timedelta

import weir


@weir.filter
class Conformance:
    def __init__(self, config, table):
        self.suffix = config["suffix"]
        self.apply = {"every": self.every, "users": self.user}.get(table.name, self.trail)
        if table.name == "users":
            table.output.name = "people"
            table.output.remove("secret")
            table.output.copy("email", "domain")
            self.tags = table.add_output("tags")
            self.tags.copy("id")
            self.tags.add("tag", "text")
            self.tags.key = ["id", "tag"]
        elif table.name != "every":
            table.column("note")

    def trail(self, row):
        row.update("note", lambda it: it + "/")
        row.update("NOTE", lambda it: it + "python")
        return True

    def every(self, row):
        row.update("yes", lambda it: not it)
        row.update("big", lambda it: it + 1)
        row.update("huge", lambda it: it - 1)
        row.update("single", lambda it: it * 2)
        row.update("double", lambda it: it / 2)
        row.update("price", lambda it: it.copy_negate())
        row.update("name", lambda it: it + self.suffix)
        row.update("blob", lambda it: it[::-1])
        row.update("doc", lambda it: f"[{it}]")
        row.update("day", lambda it: it + timedelta(days=1))
        row.update("span", lambda it: -it)
        row.update("at", lambda it: it + timedelta(0))
        row.update("instant", lambda it: it + timedelta(seconds=1))
        return True

    def user(self, row):
        row.update("domain", lambda it: it.partition("@")[2] or None)
        if "@" not in (row["EMAIL"] or ""):
            row["email"] = None
        for tag in (row["tags"] or "").split():
            row.emit(self.tags, {"tag": tag})
        match row["flag"]:
            case 6:
                raise weir.Fatal("no more")
            case 7:
                raise weir.Reject("not this one")
            case 8:
                raise ValueError("too much")
            case 9:
                row["flag"] = "nine"
        return row["flag"] == 0
