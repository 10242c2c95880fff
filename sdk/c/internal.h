// What the SDK's files share.
#ifndef WEIR_INTERNAL_H
#define WEIR_INTERNAL_H

#include "abi.h"

#define NEW(type, count) ((type *)weir_alloc(sizeof(type) * (count)))
#define PUSH(buffer, type) ((type *)weir__extend(&(buffer), sizeof(type)))
#define COUNT(buffer, type) ((buffer).size / sizeof(type))

// call.c

// Frees what the last call left, which the host has now read.
void weir__begin(void);
abi_result *weir__end(abi_result result);
// What has been allocated so far is never freed.
void weir__keep(void);
abi_result *weir__start(void);
bool weir__failed(void);
bool weir__fail(abi_class class, weir_str message);
// Says where the call failed.
void weir__blame(weir_buffer place);
// Returns the room added, which is not zeroed.
void *weir__extend(weir_buffer *buffer, size_t size);

// table.c

typedef enum { UNSET, PRESENT, IS_NULL, IS_ABSENT } cell_state;

typedef struct {
    cell_state state;
    union {
        uint64_t word;
        struct {
            uint32_t start, size;
        };
    };
} cell;

typedef struct table_impl table_impl;
typedef struct column_impl column_impl;

struct column_impl {
    weir_column public;
    table_impl *table;
    abi_type type;
    abi_form form;
    // In the input: its own place, or that of the column that it starts as.
    abi_index source;
    // Where writes go: itself, an input column's copy in the output, or nowhere once removed.
    column_impl *written;
    // What lasts for one call.
    struct {
        abi_values values;
        uint8_t *gaps;
        bool heeded;
        weir_buffer cells, data;
    } call;
};

struct table_impl {
    weir_table public;
    weir_buffer columns;
    // An input's first output, or an output's next.
    table_impl *next;
    bool is_input;
    struct {
        uint32_t batch, size;
        // Whether each column's absent cells are asked for as it is fetched.
        bool heedful;
        weir_buffer inputs;
        abi_index place;
    } call;
};

struct weir_row {
    table_impl *in, *out;
    uint32_t index;
};

table_impl *weir__lift_table(abi_table table);
abi_table weir__lower_table(const table_impl *table);
const char *weir__type_name(const column_impl *column);
// Forgets a call's rows.
void weir__reset(table_impl *table);

// cells.c

weir_row *weir__add_row(table_impl *table, uint32_t input);
cell *weir__cell(column_impl *column, uint32_t row);
// `by_input` says that cells are under their input's index, and that some are of dropped rows.
void weir__hand_over(uint32_t output, uint32_t place, const table_impl *table, bool by_input);
// Fails the call, and returns false.
bool weir__misread(const weir_column *column, const char *wanted);

#endif
