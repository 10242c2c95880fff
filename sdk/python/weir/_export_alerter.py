"""The `alerter` interface."""

import json
from datetime import UTC, datetime, timedelta
from typing import Any

from wit_world import exports
from wit_world.exports import alerter

from ._call import find, guard
from ._roles import Alert

_plugin = find("alerter")


class Alerter(exports.Alerter):
    def init(self, config: str) -> None:
        global _plugin
        _plugin = guard(lambda: _plugin(json.loads(config)))

    def notify(self, alert: alerter.Alert) -> None:
        severity: Any = alert.severity.name.lower()
        raised = datetime.fromtimestamp(0, UTC) + timedelta(microseconds=alert.raised)
        labels = dict(alert.labels)
        lifted = Alert(alert.pipeline, alert.kind, severity, alert.message, raised, labels)
        guard(lambda: _plugin.notify(lifted))
