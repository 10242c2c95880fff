// Requests.
#include <string.h>

#include "internal.h"

enum { SHOWN_BYTES = 500 };

const weir_response *weir_send(const char *method, const char *url, weir_pairs headers, weir_str body) {
    abi_result *result = NEW(abi_result, 1);
    abi_send(method, strlen(method), url, strlen(url), headers.items, headers.count, body.data, body.size, result);
    if (!result->failed) return &result->response;
    weir__fail(result->error.class, result->error.message);
    return NULL;
}

bool weir_check(const weir_response *response) {
    if (!response || response->status / 100 == 2) return response;
    int status = response->status;
    bool may_pass = status == 408 || status == 429 || status >= 500;
    return (may_pass ? weir_retry : weir_fatal)("the server answered %d: %.*s", status, SHOWN_BYTES,
                                                response->body.data);
}
