// weir:plugin@1.0.0 in the canonical ABI, whose layouts are those of C on wasm32.
//
// Generated bindings would free each value apart. With these, one arena holds all that a call is
// given and gives back.
#ifndef WEIR_ABI_H
#define WEIR_ABI_H

#include "weir.h"

#define IMPORT(from, name) __attribute__((import_module("weir:plugin/" from "@1.0.0"), import_name(name)))
#define EXPORT(role, name) __attribute__((export_name("weir:plugin/" role "@1.0.0#" name)))
#define LIST(type)    \
    struct {          \
        type *items;  \
        size_t count; \
    }
#define OPTION(type) \
    struct {         \
        bool some;   \
        type value;  \
    }

typedef LIST(uint32_t) abi_indices;
typedef OPTION(uint32_t) abi_index;

typedef struct {
    uint8_t kind;
    union {
        // A time has only the first, in one byte.
        struct {
            uint16_t precision, scale;
        };
        weir_str other;
    };
} abi_type;

typedef struct {
    weir_str name;
    abi_type type;
    bool nullable, is_volatile;
} abi_column;

typedef struct {
    weir_str database, name;
    LIST(abi_column) columns;
    abi_indices key;
} abi_table;

typedef enum { INTS, UINTS, FLOATS, PACKED } abi_form;

// Words, or else offsets into `data`.
typedef struct {
    uint8_t form;
    LIST(void) first;
    weir_str data;
} abi_values;

typedef struct {
    uint8_t operation;
    abi_index before, after;
} abi_change;

typedef enum { RETRY, REJECT, FATAL } abi_class;

typedef struct {
    uint8_t class;
    weir_str message;
} abi_error;

typedef struct {
    bool failed;
    union {
        abi_error error;
        LIST(const void) lists[2];
        weir_response response;
    };
} abi_result;

typedef enum { GAP_NULL, GAP_ABSENT } abi_gap;

IMPORT("rows", "[method]batch.size") uint32_t abi_size(uint32_t batch);
IMPORT("rows", "[method]batch.column") void abi_fetch(uint32_t batch, uint32_t column, abi_values *result);
IMPORT("rows", "[method]batch.gaps") void abi_gaps(uint32_t batch, uint32_t column, abi_gap kind, abi_indices *result);
IMPORT("rows", "[resource-drop]batch") void abi_drop_batch(uint32_t batch);
IMPORT("rows", "[method]output.emit") void abi_emit(uint32_t output, uint32_t table, const void *inputs, size_t count);
IMPORT("rows", "[method]output.set")
void abi_set(uint32_t output, uint32_t table, uint32_t column, const uint32_t *rows, size_t count, abi_form form,
             const void *first, size_t first_count, const char *data, size_t size);
IMPORT("rows", "[method]output.set-gaps")
void abi_set_gaps(uint32_t output, uint32_t table, uint32_t column, const uint32_t *rows, size_t count, abi_gap kind);
IMPORT("rows", "[resource-drop]output") void abi_drop_output(uint32_t output);
IMPORT("logging", "log") void abi_log(weir_level level, const char *message, size_t size);
IMPORT("settings", "get") void abi_setting(const char *pointer, size_t size, void *result);
IMPORT("http", "send")
void abi_send(const char *method, size_t method_size, const char *url, size_t url_size, const weir_pair *headers,
              size_t count, const char *body, size_t size, abi_result *result);

#endif
