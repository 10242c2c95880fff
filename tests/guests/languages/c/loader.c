#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "weir.h"

static char *held;
static size_t held_size;

void weir_prepare(const weir_batch *batch, weir_buffer *lines) {
    const char *operations[] = {"insert", "update", "delete", "snapshot", "truncate"};
    for (const weir_change *it = batch->changes; it < batch->changes + batch->count; it++) {
        weir_printf(lines, "%s %s", batch->source, operations[it->operation]);
        if (it->after || it->before) {
            weir_printf(lines, " ");
            weir_print(lines, it->after ? it->after : it->before, weir_find(batch->table, "id"));
        }
        if (it->after) {
            weir_printf(lines, " ");
            weir_print(lines, it->after, weir_find(batch->table, "note"));
        }
        const weir_position *at = it->position;
        if (at) weir_printf(lines, " @%" PRIu64 ".%" PRIu64 ".%" PRIu32, at->transaction, at->row, at->output);
        weir_printf(lines, "\n");
    }
}

void weir_load(const weir_table *table, weir_str prepared) {
    held = realloc(held, held_size + prepared.size);
    memcpy(held + held_size, prepared.data, prepared.size);
    held_size += prepared.size;
}

void weir_flush(void) {
    const char *path = weir_config("/path");
    if (path) {
        FILE *file = fopen(path, "ab");
        if (!file || (fwrite(held, 1, held_size, file) != held_size) | fclose(file)) weir_fatal("%s", strerror(errno));
    } else {
        weir_pair from = {weir_cstr("x-from"), weir_cstr("c")};
        weir_check(weir_send("POST", weir_config("/url"), (weir_pairs){&from, 1}, (weir_str){held, held_size}));
    }
    held_size = 0;
}
