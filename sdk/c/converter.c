// The `converter` interface.
#include "internal.h"

typedef OPTION(weir_str) abi_bytes;

typedef struct {
    weir_str origin;
    abi_bytes key, value;
    weir_pairs headers;
} abi_message;

typedef struct {
    uint32_t message, table;
    abi_change change;
    OPTION(int64_t) committed;
} abi_found;

// The tables that this call has changed, its changes, and what the next of those starts as.
static weir_buffer tables, changes;
static abi_found next;

static table_impl *table_at(size_t place) { return ((table_impl **)tables.data)[place]; }

static abi_index add_image(table_impl *table, weir_row **row) {
    if (!row) return (abi_index){0};
    *row = weir__add_row(table, next.message);
    return (abi_index){true, (*row)->index};
}

static void add(weir_table *public, weir_operation operation, weir_row **before, weir_row **after) {
    table_impl *table = (table_impl *)public;
    if (!table->call.place.some) {
        table->call.place = (abi_index){true, COUNT(tables, table_impl *)};
        *PUSH(tables, table_impl *) = table;
    }
    next.table = table->call.place.value;
    next.change.operation = operation;
    next.change.before = add_image(table, before);
    next.change.after = add_image(table, after);
    *PUSH(changes, abi_found) = next;
}

weir_row *weir_insert(weir_table *table) {
    weir_row *row;
    add(table, WEIR_INSERT, NULL, &row);
    return row;
}

void weir_update(weir_table *table, weir_row **before, weir_row **after) { add(table, WEIR_UPDATE, before, after); }

weir_row *weir_delete(weir_table *table) {
    weir_row *row;
    add(table, WEIR_DELETE, &row, NULL);
    return row;
}

void weir_truncate(weir_table *table) { add(table, WEIR_TRUNCATE, NULL, NULL); }

void weir_committed(struct timespec time) {
    next.committed.some = true;
    next.committed.value = time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

// What an old image leaves out is absent, and what a new one leaves out is as in the old.
static void complete(const abi_found *found) {
    const weir_table *table = &table_at(found->table)->public;
    for (size_t i = 0; found->change.before.some && i < table->width; i++) {
        column_impl *column = (column_impl *)table->columns[i];
        cell *before = weir__cell(column, found->change.before.value);
        before->state = before->state == UNSET ? IS_ABSENT : before->state;
        cell old = *before, *after = found->change.after.some ? weir__cell(column, found->change.after.value) : before;
        if (after->state == UNSET) *after = old;
    }
}

static weir_str lift(abi_bytes bytes) { return bytes.some ? bytes.value : (weir_str){0}; }

EXPORT("converter", "init") abi_result *weir__init(const char *config, size_t size) { return weir__start(); }

EXPORT("converter", "convert") abi_result *weir__convert(const abi_message *messages, size_t count, uint32_t output) {
    weir__begin();
    tables = changes = (weir_buffer){0};
    for (size_t i = 0; i < count && !weir__failed(); i++) {
        const abi_message *it = &messages[i];
        next = (abi_found){.message = i};
        weir_convert(&(weir_message){it->origin.data, lift(it->key), lift(it->value), it->headers});
    }
    for (size_t i = 0; i < COUNT(changes, abi_found); i++) complete((abi_found *)changes.data + i);
    abi_table *declared = NEW(abi_table, COUNT(tables, table_impl *));
    for (size_t i = 0; i < COUNT(tables, table_impl *); i++) {
        declared[i] = weir__lower_table(table_at(i));
        weir__hand_over(output, i, table_at(i), false);
        weir__reset(table_at(i));
    }
    abi_drop_output(output);
    return weir__end(
        (abi_result){.lists = {{declared, COUNT(tables, table_impl *)}, {changes.data, COUNT(changes, abi_found)}}});
}
