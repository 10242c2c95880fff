#include <stdio.h>

#include "weir.h"

// Encodes changes. It runs in parallel, and must write nothing.
void weir_prepare(const weir_batch *batch, weir_buffer *lines) {
    const char *operations[] = {"insert", "update", "delete", "snapshot", "truncate"};
    for (size_t i = 0; i < batch->count; i++) {
        const weir_change *change = &batch->changes[i];
        const weir_row *row = change->after ? change->after : change->before;
        weir_printf(lines, "%s: %s", batch->table->name, operations[change->operation]);
        for (size_t column = 0; row && column < batch->table->width; column++) {
            weir_printf(lines, " %s=", batch->table->columns[column]->name);
            weir_print(lines, row, batch->table->columns[column]);
        }
        weir_printf(lines, "\n");
    }
}

// Sends them, in order: with weir_send, or to a file in a granted folder. This writes to weir's log.
void weir_load(const weir_table *table, weir_str lines) { fwrite(lines.data, 1, lines.size, stdout); }

// Returns once all that was loaded is durable.
void weir_flush(void) { fflush(stdout); }
