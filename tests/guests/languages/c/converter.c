#include <stdio.h>
#include <string.h>

#include "weir.h"

static weir_table *table;
static weir_column *id, *name, *raw;

void weir_init(void) {
    table = weir_new_table("", weir_config("/table"));
    id = weir_add(table, "id", "int64");
    name = weir_add(table, "name", "text");
    raw = weir_add(table, "raw", "bytes");
    weir_set_key(table, id, NULL);
}

void weir_convert(const weir_message *message) {
    char verb[20] = "", word[20] = "";
    long long key = 0;
    sscanf(message->value.data, "%19s %lld %19s", verb, &key, word);
    weir_committed((struct timespec){1700000000, 250000000});
    weir_row *before, *after;
    if (!strcmp(verb, "insert")) {
        after = weir_insert(table);
        weir_set_int(after, id, key);
        weir_set_text(after, name, weir_cstr(word));
        weir_set_text(after, raw, message->value);
    } else if (!strcmp(verb, "name")) {
        weir_update(table, &before, &after);
        weir_set_text(after, name, weir_cstr(word));
        weir_set_int(before, id, key);
    } else if (!strcmp(verb, "delete")) {
        weir_set_int(weir_delete(table), id, key);
    } else if (!strcmp(verb, "truncate")) {
        weir_truncate(table);
    } else {
        weir_reject("unknown verb in %s", message->origin);
    }
}
