// The table that goes into a plugin, and those that come out.
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "internal.h"

// In the order of weir_kind.
static const char *const TYPES[] = {"bool", "int16", "int32", "int64", "uint64", "float32",  "float64",   "decimal",
                                    "text", "bytes", "json",  "date",  "time",   "datetime", "timestamp", "number"};
enum { DEFAULT_DIGITS = 6 };

static const char *own(const char *text) { return strcpy(weir_alloc(strlen(text) + 1), text); }

static abi_form form_of(weir_kind kind) {
    return kind < WEIR_UINT64 ? INTS : kind == WEIR_UINT64 ? UINTS : kind <= WEIR_FLOAT64 ? FLOATS : PACKED;
}

static column_impl *push_column(table_impl *table, abi_column from, abi_index source) {
    column_impl *column = NEW(column_impl, 1);
    weir_column public = {own(from.name.data), from.type.kind, from.nullable, from.is_volatile};
    *column = (column_impl){public, table, from.type, form_of(public.kind), source, column};
    *PUSH(table->columns, weir_column *) = &column->public;
    table->public.columns = (weir_column **)table->columns.data;
    table->public.width++;
    return column;
}

static abi_column describe(const weir_column *column) {
    return (abi_column){weir_cstr(column->name), ((column_impl *)column)->type, column->nullable, column->is_volatile};
}

const char *weir__type_name(const column_impl *column) {
    return column->type.kind == WEIR_OTHER ? column->type.other.data : TYPES[column->type.kind];
}

weir_table *weir_new_table(const char *database, const char *name) {
    table_impl *table = NEW(table_impl, 1);
    table->public = (weir_table){.database = own(database), .name = own(name)};
    return &table->public;
}

table_impl *weir__lift_table(abi_table from) {
    table_impl *table = (table_impl *)weir_new_table(from.database.data, from.name.data);
    table->is_input = true;
    for (size_t i = 0; i < from.columns.count; i++) push_column(table, from.columns.items[i], (abi_index){true, i});
    table->public.key = NEW(weir_column *, from.key.count);
    table->public.key_width = from.key.count;
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a table with a key has columns.
    for (size_t i = 0; i < from.key.count; i++) table->public.key[i] = table->public.columns[from.key.items[i]];
    return table;
}

static size_t place_of(const weir_table *table, const weir_column *column) {
    size_t place = 0;
    while (place < table->width && table->columns[place] != column) place++;
    return place;
}

abi_table weir__lower_table(const table_impl *table) {
    const weir_table *it = &table->public;
    abi_table to = {weir_cstr(it->database),
                    weir_cstr(it->name),
                    {NEW(abi_column, it->width), it->width},
                    {NEW(uint32_t, it->key_width), it->key_width}};
    for (size_t i = 0; i < it->width; i++) to.columns.items[i] = describe(it->columns[i]);
    for (size_t i = 0; i < it->key_width; i++) {
        to.key.items[i] = place_of(it, (weir_column *)((column_impl *)it->key[i])->written);
        if (to.key.items[i] == it->width) weir_fatal("the key of %s holds a column that the table lacks", it->name);
    }
    return to;
}

void weir__reset(table_impl *table) {
    memset(&table->call, 0, sizeof table->call);
    for (size_t i = 0; i < table->public.width; i++) {
        column_impl *column = (column_impl *)table->public.columns[i];
        memset(&column->call, 0, sizeof column->call);
    }
}

weir_column *weir_find(const weir_table *table, const char *name) {
    // It is in no table, so that the plugin may go on to its end.
    static column_impl missing = {.public.name = "", .form = PACKED};
    weir_column *alike = NULL;
    size_t count = 0;
    for (size_t i = 0; i < table->width; i++) {
        if (!strcmp(table->columns[i]->name, name)) return table->columns[i];
        if (!strcasecmp(table->columns[i]->name, name) && !count++) alike = table->columns[i];
    }
    if (count == 1) return alike;
    weir_buffer names = {0};
    for (size_t i = 0; i < table->width; i++) weir_printf(&names, "%s%s", i ? ", " : "", table->columns[i]->name);
    weir_fatal("column `%s` is not in the table, which has %.*s", name, (int)names.size, names.data);
    return &missing.public;
}

weir_table *weir_output(weir_table *input) { return &((table_impl *)input)->next->public; }

weir_table *weir_add_output(weir_table *input, const char *name) {
    table_impl *last = (table_impl *)input;
    while (last->next) last = last->next;
    last->next = (table_impl *)weir_new_table(input->database, name);
    return &last->next->public;
}

static table_impl *shaped(weir_table *output) {
    if (((table_impl *)output)->is_input) weir_fatal("the input cannot be changed; change weir_output(input)");
    return (table_impl *)output;
}

weir_column *weir_add(weir_table *output, const char *name, const char *type) {
    abi_column column = {weir_cstr(name), {.precision = DEFAULT_DIGITS}, .nullable = true};
    size_t base = strcspn(type, "(");
    while (column.type.kind <= WEIR_OTHER && !weir_equal((weir_str){type, base}, TYPES[column.type.kind]))
        column.type.kind++;
    int digits = sscanf(type + base, "(%hu,%hu)", &column.type.precision, &column.type.scale);
    if (column.type.kind > WEIR_OTHER || (column.type.kind == WEIR_DECIMAL) != (digits == 2)) {
        weir_fatal(
            "column `%s` cannot be `%s`: the types are bool, int16, int32, int64, uint64, float32, float64, "
            "decimal(P,S), number, text, bytes, json, date, time(N), datetime(N) and timestamp(N)",
            name, type);
        column.type.kind = WEIR_TEXT;
    }
    if (column.type.kind == WEIR_OTHER) column.type.other = weir_cstr(TYPES[WEIR_OTHER]);
    return &push_column(shaped(output), column, (abi_index){0})->public;
}

weir_column *weir_copy(weir_table *output, weir_column *source) {
    const column_impl *from = (column_impl *)source;
    if (!from->table || !from->table->is_input) weir_fatal("only a column of the input can be copied");
    return &push_column(shaped(output), describe(source), from->source)->public;
}

void weir_remove(weir_table *output, const char *name) {
    weir_column *column = weir_find(output, name);
    size_t place = place_of(output, column);
    if (place == output->width) return;
    memmove(&output->columns[place], &output->columns[place + 1], (--output->width - place) * sizeof(weir_column *));
    shaped(output)->columns.size -= sizeof(weir_column *);
    ((column_impl *)column)->table = NULL;
}

void weir_set_key(weir_table *output, ...) {
    weir_buffer key = {0};
    va_list columns;
    va_start(columns, output);
    for (weir_column *it; (it = va_arg(columns, weir_column *));) *PUSH(key, weir_column *) = it;
    va_end(columns);
    shaped(output)->public.key = (weir_column **)key.data;
    output->key_width = COUNT(key, weir_column *);
}
