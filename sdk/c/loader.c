// The `loader` interface.
#include "internal.h"

typedef OPTION(weir_position) abi_position;

typedef struct {
    weir_str source;
    abi_table table;
    weir_pairs scope;
    LIST(abi_change) changes;
    LIST(abi_position) positions;
    uint32_t images;
} abi_batch;

EXPORT("loader", "init") abi_result *weir__init(const char *config, size_t size) { return weir__start(); }

EXPORT("loader", "prepare") abi_result *weir__prepare(const abi_batch *given) {
    weir__begin();
    table_impl *table = weir__lift_table(given->table);
    table->call.batch = given->images;
    table->call.size = abi_size(given->images);
    // The host does not step in for a loader that reads an absent cell.
    table->call.heedful = true;
    weir_row *rows = NEW(weir_row, table->call.size);
    for (uint32_t i = 0; i < table->call.size; i++) rows[i] = (weir_row){.in = table, .index = i};
    weir_change *changes = NEW(weir_change, given->changes.count);
    for (size_t i = 0; i < given->changes.count; i++) {
        abi_change it = given->changes.items[i];
        const abi_position *position = &given->positions.items[i];
        changes[i] =
            (weir_change){it.operation, it.before.some ? &rows[it.before.value] : NULL,
                          it.after.some ? &rows[it.after.value] : NULL, position->some ? &position->value : NULL};
    }
    weir_buffer prepared = {0};
    weir_prepare(&(weir_batch){given->source.data, &table->public, given->scope, changes, given->changes.count},
                 &prepared);
    abi_drop_batch(given->images);
    return weir__end((abi_result){.lists = {{prepared.data, prepared.size}}});
}

EXPORT("loader", "load")
abi_result *weir__load(const char *database, size_t database_size, const char *name, size_t name_size,
                       abi_column *columns, size_t width, uint32_t *key, size_t key_width, const char *prepared,
                       size_t size) {
    weir__begin();
    abi_table table = {{database, database_size}, {name, name_size}, {columns, width}, {key, key_width}};
    weir_load(&weir__lift_table(table)->public, (weir_str){prepared, size});
    return weir__end((abi_result){0});
}

EXPORT("loader", "flush") abi_result *weir__flush(void) {
    weir__begin();
    weir_flush();
    return weir__end((abi_result){0});
}
