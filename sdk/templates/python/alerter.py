import weir


@weir.alerter
class Log:
    """Writes each alert to weir's log."""

    def __init__(self, config: weir.Config) -> None:
        pass

    def notify(self, alert: weir.Alert) -> None:
        """`weir.http.send` can pass it on."""
        print(f"alert from {alert.pipeline}: {alert.kind}: {alert.message}")
