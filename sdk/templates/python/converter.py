import weir

PAIRS = weir.Schema("pairs", {"name": "text", "value": "text"}, key=["name"])


@weir.converter
class Pairs:
    """Reads messages such as `colour=red`."""

    def __init__(self, config: weir.Config) -> None:
        pass

    def convert(self, message: weir.Message, changes: weir.Changes) -> None:
        name, equals, value = message.text.partition("=")
        if not equals:
            raise weir.Reject("the message has no `=`")
        changes.insert(PAIRS, {"name": name, "value": value})
