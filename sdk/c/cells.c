// Rows travel as columns. Each is fetched when it is first read, and only written cells return.
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "internal.h"

static void mark(column_impl *column, abi_gap kind) {
    abi_indices rows;
    abi_gaps(column->table->call.batch, column->source.value, kind, &rows);
    for (size_t i = 0; i < rows.count; i++) column->call.gaps[rows.items[i]] = IS_NULL + kind;
}

// Once asked for absent cells, the host leaves those rows to the guest.
static __attribute__((noinline)) void fetch(column_impl *column, bool heed) {
    if (!column->call.gaps) column->call.gaps = weir_alloc(column->table->call.size);
    if ((heed || column->table->call.heedful) && !column->call.heeded) {
        column->call.heeded = true;
        mark(column, GAP_ABSENT);
    }
    if (!column->call.values.first.items) {
        abi_fetch(column->table->call.batch, column->source.value, &column->call.values);
        mark(column, GAP_NULL);
    }
}

static inline column_impl *fetched(const weir_row *row, weir_column *public, bool heed) {
    column_impl *column = (column_impl *)public;
    if (column->table != row->in || !row->in) {
        weir_fatal("only a column of the input can be read");
        return NULL;
    }
    if (heed ? !column->call.heeded : !column->call.gaps) fetch(column, heed);
    return column;
}

// NULL unless there is a value.
static inline const abi_values *present(const weir_row *row, weir_column *public) {
    const column_impl *column = fetched(row, public, false);
    if (!column) return NULL;
    if (column->call.gaps[row->index] == IS_ABSENT) weir_reject("the change lacks column `%s`", public->name);
    return column->call.gaps[row->index] ? NULL : &column->call.values;
}

bool weir__misread(const weir_column *column, const char *wanted) {
    const char *type = weir__type_name((column_impl *)column);
    return weir_reject("column `%s` is %s, and cannot be read as %s", column->name, type, wanted);
}

bool weir_has(const weir_row *row, weir_column *public) {
    const column_impl *column = fetched(row, public, true);
    return column && column->call.gaps[row->index] != IS_ABSENT;
}

// An integer of either form is read as the other too, if it fits.
static inline bool get_word(const weir_row *row, weir_column *column, abi_form form, void *value) {
    const abi_values *values = present(row, column);
    if (!values) return false;
    const int64_t *word = (int64_t *)values->first.items + row->index;
    if (values->form != form && (form == FLOATS || values->form > UINTS || *word < 0)) {
        return weir__misread(column, (const char *[]){"int64_t", "uint64_t", "double"}[form]);
    }
    memcpy(value, word, sizeof *word);
    return true;
}

bool weir_get_int(const weir_row *row, weir_column *column, int64_t *value) {
    return get_word(row, column, INTS, value);
}
bool weir_get_uint(const weir_row *row, weir_column *column, uint64_t *value) {
    return get_word(row, column, UINTS, value);
}
bool weir_get_float(const weir_row *row, weir_column *column, double *value) {
    return get_word(row, column, FLOATS, value);
}

bool weir_get_text(const weir_row *row, weir_column *column, weir_str *value) {
    const abi_values *values = present(row, column);
    if (!values) return false;
    if (values->form != PACKED) return weir__misread(column, "text");
    const uint32_t *ends = (uint32_t *)values->first.items + row->index;
    *value = (weir_str){values->data.data + ends[0], ends[1] - ends[0]};
    return true;
}

void weir_print(weir_buffer *buffer, const weir_row *row, weir_column *column) {
    abi_form form = ((column_impl *)column)->form;
    int64_t signed_word;
    uint64_t word;
    double real;
    weir_str text;
    if (!weir_has(row, column) || !present(row, column)) {
        weir_append(buffer, weir_cstr(weir_has(row, column) ? "NULL" : "absent"));
    } else if (form == INTS && weir_get_int(row, column, &signed_word)) {
        weir_printf(buffer, "%" PRId64, signed_word);
    } else if (form == UINTS && weir_get_uint(row, column, &word)) {
        weir_printf(buffer, "%" PRIu64, word);
    } else if (form == FLOATS && weir_get_float(row, column, &real)) {
        weir_printf(buffer, "%.17g", real);
    } else if (weir_get_text(row, column, &text)) {
        if (column->kind != WEIR_BYTES) weir_append(buffer, text);
        for (size_t i = 0; column->kind == WEIR_BYTES && i < text.size; i++)
            weir_printf(buffer, "%02x", (uint8_t)text.data[i]);
    }
}

weir_row *weir__add_row(table_impl *table, uint32_t input) {
    weir_row *row = NEW(weir_row, 1);
    *row = (weir_row){.out = table, .index = COUNT(table->call.inputs, uint32_t)};
    *PUSH(table->call.inputs, uint32_t) = input;
    return row;
}

cell *weir__cell(column_impl *column, uint32_t row) {
    weir_buffer *cells = &column->call.cells;
    if (row >= COUNT(*cells, cell)) {
        size_t size = (2 * row + 64) * sizeof(cell) - cells->size;
        memset(weir__extend(cells, size), 0, size);
    }
    return (cell *)cells->data + row;
}

// NULL if the call has failed.
static inline column_impl *writable(const weir_row *row, const weir_column *public) {
    column_impl *column = ((column_impl *)public)->written;
    if (column && row->out && column->table == row->out) return column;
    weir_fatal("column `%s` is not in the table of the row that it was set in", public->name);
    return NULL;
}

static inline void put(const weir_row *row, column_impl *column, bool fits, const char *type, cell value) {
    if (fits) {
        *weir__cell(column, row->index) = value;
    } else {
        weir_reject("column `%s` is %s, and cannot hold this %s", column->public.name, weir__type_name(column), type);
    }
}

void weir_set_null(weir_row *row, weir_column *public) {
    column_impl *column = writable(row, public);
    if (column) *weir__cell(column, row->index) = (cell){IS_NULL};
}

void weir_set_int(weir_row *row, weir_column *public, int64_t value) {
    column_impl *it = writable(row, public);
    if (it) put(row, it, it->form == INTS || (it->form == UINTS && value >= 0), "int64_t", (cell){PRESENT, {value}});
}

void weir_set_uint(weir_row *row, weir_column *public, uint64_t value) {
    column_impl *it = writable(row, public);
    if (it)
        put(row, it, it->form == UINTS || (it->form == INTS && value <= INT64_MAX), "uint64_t",
            (cell){PRESENT, {value}});
}

void weir_set_float(weir_row *row, weir_column *public, double value) {
    column_impl *it = writable(row, public);
    cell written = {PRESENT};
    // The host refuses one that is too large.
    if (public->kind == WEIR_FLOAT32 && !isinf((float)value)) value = (float)value;
    memcpy(&written.word, &value, sizeof value);
    if (it) put(row, it, it->form == FLOATS, "double", written);
}

void weir_set_text(weir_row *row, weir_column *public, weir_str value) {
    column_impl *it = writable(row, public);
    if (!it) return;
    put(row, it, it->form == PACKED, "text", (cell){PRESENT, .start = it->call.data.size, .size = value.size});
    weir_append(&it->call.data, value);
}

static void hand_over_column(uint32_t output, uint32_t table, uint32_t place, const column_impl *column,
                             const uint32_t *inputs) {
    size_t size = COUNT(column->table->call.inputs, uint32_t), written = COUNT(column->call.cells, cell);
    abi_indices rows[] = {{NULL}, {NEW(uint32_t, size)}, {NEW(uint32_t, size)}, {NEW(uint32_t, size)}};
    uint64_t *words = NEW(uint64_t, size + 1);
    uint32_t *offsets = (uint32_t *)words;
    weir_buffer data = {0};
    for (uint32_t row = 0; row < size; row++) {
        size_t index = inputs ? inputs[row] : row;
        cell it = index < written ? ((cell *)column->call.cells.data)[index] : (cell){UNSET};
        if (it.state == UNSET) continue;
        size_t nth = rows[it.state].count++;
        rows[it.state].items[nth] = row;
        if (it.state == PRESENT && column->form == PACKED) {
            weir_append(&data, (weir_str){column->call.data.data + it.start, it.size});
            offsets[nth + 1] = data.size;
        } else if (it.state == PRESENT) {
            words[nth] = it.word;
        }
    }
    size_t count = rows[PRESENT].count;
    abi_set(output, table, place, rows[PRESENT].items, count, column->form, words, count + (column->form == PACKED),
            data.data, data.size);
    for (abi_gap kind = GAP_NULL; kind <= GAP_ABSENT; kind++) {
        abi_indices gaps = rows[IS_NULL + kind];
        if (gaps.count) abi_set_gaps(output, table, place, gaps.items, gaps.count, kind);
    }
}

void weir__hand_over(uint32_t output, uint32_t place, const table_impl *table, bool by_input) {
    const uint32_t *inputs = (uint32_t *)table->call.inputs.data;
    abi_emit(output, place, inputs, COUNT(table->call.inputs, uint32_t));
    for (size_t i = 0; i < table->public.width; i++) {
        const column_impl *column = (column_impl *)table->public.columns[i];
        if (column->call.cells.size) hand_over_column(output, place, i, column, by_input ? inputs : NULL);
    }
}
