#include "weir.h"

// Writes an alert to weir's log. weir_send can pass it on.
void weir_notify(const weir_alert *alert) {
    weir_log(WEIR_INFO, "alert from %s: %s: %s", alert->pipeline, alert->kind, alert->message);
}
