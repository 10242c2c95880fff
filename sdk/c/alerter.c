// The `alerter` interface.
#include "internal.h"

enum { MICROS = 1000000 };

EXPORT("alerter", "init") abi_result *weir__init(const char *config, size_t size) { return weir__start(); }

EXPORT("alerter", "notify")
abi_result *weir__notify(const char *pipeline, size_t pipeline_size, const char *kind, size_t kind_size,
                         weir_severity severity, const char *message, size_t message_size, int64_t raised,
                         const weir_pair *labels, size_t count) {
    weir__begin();
    struct timespec at = {raised / MICROS, (long)(raised % MICROS * 1000)};
    weir_notify(&(weir_alert){pipeline, kind, severity, message, at, {labels, count}});
    return weir__end((abi_result){0});
}
