// The `filter` interface.
#include "internal.h"

typedef struct declaration {
    struct declaration *next;
    uint32_t id;
    table_impl *input;
    void *state;
} declaration;

typedef struct {
    abi_table table;
    LIST(abi_index) sources;
} abi_output;

static declaration *declarations;

static declaration *find(uint32_t id) {
    declaration *it = declarations;
    while (it && it->id != id) it = it->next;
    return it;
}

static void add_kept(table_impl *input) {
    weir_table *kept = weir_add_output(&input->public, input->public.name);
    for (size_t i = 0; i < input->public.width; i++) {
        weir_column *column = input->public.columns[i];
        ((column_impl *)column)->written = (column_impl *)weir_copy(kept, column);
    }
    kept->key = input->public.key;
    kept->key_width = input->public.key_width;
}

EXPORT("filter", "init") abi_result *weir__init(const char *config, size_t size) { return weir__start(); }

EXPORT("filter", "declare")
abi_result *weir__declare(uint32_t id, const char *database, size_t database_size, const char *name, size_t name_size,
                          abi_column *columns, size_t width, uint32_t *key, size_t key_width) {
    weir__begin();
    declaration *it = find(id);
    if (!it) {
        it = NEW(declaration, 1);
        abi_table input = {{database, database_size}, {name, name_size}, {columns, width}, {key, key_width}};
        *it = (declaration){declarations, id, weir__lift_table(input)};
        add_kept(it->input);
        it->state = weir_declare(&it->input->public);
        declarations = weir__failed() ? declarations : it;
        weir__keep();
    }
    weir_buffer outputs = {0};
    for (const table_impl *table = it->input->next; table; table = table->next) {
        abi_output output = {weir__lower_table(table), {NEW(abi_index, table->public.width), table->public.width}};
        for (size_t i = 0; i < table->public.width; i++)
            output.sources.items[i] = ((column_impl *)table->public.columns[i])->source;
        *PUSH(outputs, abi_output) = output;
    }
    return weir__end((abi_result){.lists = {{outputs.data, COUNT(outputs, abi_output)}}});
}

weir_row *weir_emit(weir_row *row, weir_table *output) {
    table_impl *table = row->in ? row->in->next->next : NULL;
    while (table && &table->public != output) table = table->next;
    if (table) return weir__add_row(table, row->index);
    weir_fatal("rows can be emitted only from the input's row, to an added output");
    return NEW(weir_row, 1);
}

static void blame(const weir_row *row) {
    const weir_table *table = &row->in->public;
    weir_buffer place = {0};
    weir_append(&place, weir_cstr(table->key_width ? "in the row with " : "in a row"));
    for (size_t i = 0; i < table->key_width; i++) {
        weir_printf(&place, "%s%s = ", i ? ", " : "", table->key[i]->name);
        weir_print(&place, row, table->key[i]);
    }
    weir__blame(place);
}

EXPORT("filter", "apply") abi_result *weir__apply(uint32_t id, uint32_t batch, uint32_t output) {
    weir__begin();
    const declaration *it = find(id);
    weir_row row = {it->input, it->input->next};
    for (table_impl *table = row.in; table; table = table->next) weir__reset(table);
    row.in->call.batch = batch;
    row.in->call.size = abi_size(batch);
    for (; row.index < row.in->call.size && !weir__failed(); row.index++) {
        if (weir_apply(it->state, &row)) *PUSH(row.out->call.inputs, uint32_t) = row.index;
        if (weir__failed()) blame(&row);
    }
    uint32_t place = 0;
    for (const table_impl *table = row.out; table && !weir__failed(); table = table->next) {
        weir__hand_over(output, place++, table, table == row.out);
    }
    abi_drop_batch(batch);
    abi_drop_output(output);
    return weir__end((abi_result){0});
}
