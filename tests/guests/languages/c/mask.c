#include <string.h>

#include "weir.h"

typedef struct {
    weir_column *flag, *email;
} columns;

void *weir_declare(weir_table *input) {
    columns *it = weir_alloc(sizeof *it);
    *it = (columns){weir_find(input, "flag"), weir_find(input, "email")};
    return it;
}

bool weir_apply(void *state, weir_row *row) {
    const columns *it = state;
    int64_t flag;
    weir_str email;
    if (!weir_get_int(row, it->flag, &flag) || flag != 0) return false;
    if (weir_has(row, it->email) && weir_get_text(row, it->email, &email)) {
        const char *at = memchr(email.data, '@', email.size);
        size_t hidden = at ? at - email.data : 0;
        weir_buffer masked = {0};
        weir_append(&masked, weir_cstr("***"));
        weir_append(&masked, (weir_str){email.data + hidden, email.size - hidden});
        weir_set_text(row, it->email, (weir_str){masked.data, masked.size});
    }
    return true;
}
