#include <string.h>

#include "weir.h"

static weir_table *pairs;
static weir_column *name, *value;

void weir_init(void) {
    pairs = weir_new_table("", "pairs");
    name = weir_add(pairs, "name", "text");
    value = weir_add(pairs, "value", "text");
    weir_set_key(pairs, name, NULL);
}

// Reads messages such as `colour=red`.
void weir_convert(const weir_message *message) {
    weir_str text = message->value;
    const char *equals = text.data ? memchr(text.data, '=', text.size) : NULL;
    if (!equals) {
        weir_reject("the message has no `=`");
        return;
    }
    size_t size = equals - text.data;
    weir_row *row = weir_insert(pairs);
    weir_set_text(row, name, (weir_str){text.data, size});
    weir_set_text(row, value, (weir_str){equals + 1, text.size - size - 1});
}
