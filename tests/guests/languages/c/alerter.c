#include "weir.h"

void weir_notify(const weir_alert *it) {
    const char *severities[] = {"resolved", "warning", "critical"};
    weir_buffer line = {0};
    weir_printf(&line, "%lld %s %s %s %s", (long long)it->raised.tv_sec, it->pipeline, it->kind,
                severities[it->severity], it->message);
    weir_check(weir_send("POST", weir_config("/url"), (weir_pairs){0}, (weir_str){line.data, line.size}));
}
