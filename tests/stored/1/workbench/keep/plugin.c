#include "weir.h"

typedef struct {
    weir_column *flag;
} columns;

// Runs once for each table, before any row moves.
void *weir_declare(weir_table *input) {
    columns *it = weir_alloc(sizeof *it);
    // it->flag = weir_find(input, "flag");
    return it;
}

// Returns true to keep the row, or false to drop it.
bool weir_apply(void *state, weir_row *row) {
    // const columns *it = state;
    // int64_t flag;
    // if (!weir_get_int(row, it->flag, &flag) || flag != 0) return false;
    return true;
}
