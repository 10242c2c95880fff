import weir
import weir.http


@weir.alerter
class Post:
    def __init__(self, config):
        self.url = config["url"]

    def notify(self, it):
        line = f"{int(it.raised.timestamp())} {it.pipeline} {it.kind} {it.severity} {it.message}"
        weir.http.send("POST", self.url, body=line).check()
