// Write plugins for weir in C. Define the functions of one role, which stand at the end.
//
// Nothing here needs freeing. What a call is given or allocates lasts until that call ends, but
// for weir_init and weir_declare, whose memory lasts as long as the instance.
#ifndef WEIR_H
#define WEIR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

#define WEIR_PRINTF(place) __attribute__((format(printf, place, (place) + 1)))

// Text in UTF-8, or bytes. Print one with "%.*s".
typedef struct {
    const char *data;
    size_t size;
} weir_str;

weir_str weir_cstr(const char *text);
bool weir_equal(weir_str text, const char *other);

// Zeroed, and never NULL.
void *weir_alloc(size_t size);

// Starts as {0}.
typedef struct {
    char *data;
    size_t size, capacity;
} weir_buffer;

void weir_append(weir_buffer *buffer, weir_str text);
void weir_printf(weir_buffer *buffer, const char *format, ...) WEIR_PRINTF(2);

// The manifest's `config` at a JSON pointer such as "/columns/0": a string as it is, anything else
// as JSON, or NULL if there is none.
const char *weir_config(const char *pointer);

// What is printed goes to the log too, as WEIR_INFO.
typedef enum { WEIR_DEBUG, WEIR_INFO, WEIR_WARN, WEIR_ERROR } weir_level;
void weir_log(weir_level level, const char *format, ...) WEIR_PRINTF(2);

// Each fails the call once the plugin's function returns, and returns false. The first one counts.
// The cause may pass: the pipeline waits, then goes on from its checkpoint.
bool weir_retry(const char *format, ...) WEIR_PRINTF(1);
// This row or message cannot be handled, though others could.
bool weir_reject(const char *format, ...) WEIR_PRINTF(1);
// Nothing can be handled.
bool weir_fatal(const char *format, ...) WEIR_PRINTF(1);

// Tables

// WEIR_OTHER is text of a type that has no case here, such as a decimal of any size.
typedef enum {
    WEIR_BOOL,
    WEIR_INT16,
    WEIR_INT32,
    WEIR_INT64,
    WEIR_UINT64,
    WEIR_FLOAT32,
    WEIR_FLOAT64,
    WEIR_DECIMAL,
    WEIR_TEXT,
    WEIR_BYTES,
    WEIR_JSON,
    WEIR_DATE,
    WEIR_TIME,
    WEIR_DATETIME,
    WEIR_TIMESTAMP,
    WEIR_OTHER,
} weir_kind;

typedef struct {
    const char *name;
    weir_kind kind;
    bool nullable;
    // Not a function of the row, and so never used to recognise one. It may be assigned.
    bool is_volatile;
} weir_column;

// An output's name may be assigned. A table without a key is a bag of rows.
typedef struct {
    const char *database, *name;
    weir_column **columns, **key;
    size_t width, key_width;
} weir_table;

// In any letter case where that is unambiguous. If there is none, the call fails.
weir_column *weir_find(const weir_table *table, const char *name);

// Where a filter's kept rows go. It starts as a copy of the input.
weir_table *weir_output(weir_table *input);
// A table to emit rows to. It starts with no columns and no key.
weir_table *weir_add_output(weir_table *input, const char *name);
// A converter's table, to be made in weir_init. `database` may be empty.
weir_table *weir_new_table(const char *database, const char *name);

// It is NULL unless set. `type` is as in a manifest: "int64", "text", "decimal(10,2)", "timestamp(6)".
weir_column *weir_add(weir_table *output, const char *name, const char *type);
// It starts with the values of one of the input's.
weir_column *weir_copy(weir_table *output, weir_column *source);
void weir_remove(weir_table *output, const char *name);
// The list ends with NULL.
void weir_set_key(weir_table *output, ...) __attribute__((sentinel));

// Rows. Reading gives the values that came in, and writing changes those that go out.

typedef struct weir_row weir_row;

// `units` × 10^-`scale`.
typedef struct {
    __int128 units;
    int scale;
} weir_decimal;

// False if a partial image left the column out.
bool weir_has(const weir_row *row, weir_column *column);

// Each returns false for NULL. Reading as another type fails the call.
bool weir_get_int(const weir_row *row, weir_column *column, int64_t *value);
bool weir_get_uint(const weir_row *row, weir_column *column, uint64_t *value);
bool weir_get_float(const weir_row *row, weir_column *column, double *value);
// Also bytes, and JSON, decimals and times as they are spelled. No zero byte ends the value.
bool weir_get_text(const weir_row *row, weir_column *column, weir_str *value);
// Up to 38 digits.
bool weir_get_decimal(const weir_row *row, weir_column *column, weir_decimal *value);
// A date, datetime or timestamp as the time since 1970 UTC, or a time as a span. tv_nsec is never negative.
bool weir_get_time(const weir_row *row, weir_column *column, struct timespec *value);

// Appends a cell of any type, for people to read.
void weir_print(weir_buffer *buffer, const weir_row *row, weir_column *column);

void weir_set_null(weir_row *row, weir_column *column);
void weir_set_int(weir_row *row, weir_column *column, int64_t value);
void weir_set_uint(weir_row *row, weir_column *column, uint64_t value);
void weir_set_float(weir_row *row, weir_column *column, double value);
// Copies the value.
void weir_set_text(weir_row *row, weir_column *column, weir_str value);
void weir_set_decimal(weir_row *row, weir_column *column, weir_decimal value);
void weir_set_time(weir_row *row, weir_column *column, struct timespec value);

// Requests to the hosts and ports that the manifest's `allow.http` lists

// A zero byte follows each.
typedef struct {
    weir_str name, value;
} weir_pair;

typedef struct {
    const weir_pair *items;
    size_t count;
} weir_pairs;

// Headers' names are in lower case.
typedef struct {
    uint16_t status;
    weir_pairs headers;
    weir_str body;
} weir_response;

// A response of any status, or NULL, having failed the call, if the server cannot be reached.
const weir_response *weir_send(const char *method, const char *url, weir_pairs headers, weir_str body);
// Fails the call for any status but 2xx: a retry for 408, 429 and 5xx. It takes NULL too.
bool weir_check(const weir_response *response);

// Any role may define this, to read its config.
void weir_init(void);

// A filter. weir_declare finds columns and shapes the outputs, for each table, before any row
// moves. What it returns is given to weir_apply, which says whether to keep a row, and must do the
// same whenever it is given the same row.

void *weir_declare(weir_table *input);
bool weir_apply(void *state, weir_row *row);
// Adds a row to a table from weir_add_output, whether or not this one is kept.
weir_row *weir_emit(weir_row *row, weir_table *output);

// A converter. Several run at once, so each message must say all that is needed to read it.

// `data` is NULL for no key, and for a tombstone's value. A zero byte follows each.
typedef struct {
    const char *origin;
    weir_str key, value;
    weir_pairs headers;
} weir_message;

void weir_convert(const weir_message *message);
// Adds a row, in place of any with its key. The columns not set are NULL.
weir_row *weir_insert(weir_table *table);
// `before` needs no more than the key. The columns not set in `after` keep their values.
void weir_update(weir_table *table, weir_row **before, weir_row **after);
// The row needs no more than the key.
weir_row *weir_delete(weir_table *table);
void weir_truncate(weir_table *table);
// Says when the source committed the message's changes that follow.
void weir_committed(struct timespec time);

// A loader. It writes at least once: after a crash, whatever followed the last weir_flush comes again.

typedef enum { WEIR_INSERT, WEIR_UPDATE, WEIR_DELETE, WEIR_SNAPSHOT, WEIR_TRUNCATE } weir_operation;

// Names a change the same way each time that it comes.
typedef struct {
    weir_str partition;
    uint64_t transaction, row;
    uint32_t output;
} weir_position;

// `before` may have only the key. A snapshot's rows and replayed dead letters have no position.
typedef struct {
    weir_operation operation;
    const weir_row *before, *after;
    const weir_position *position;
} weir_change;

// Changes from one source table to one target table, in source order.
typedef struct {
    // As `database.table`. Positions count within it.
    const char *source;
    const weir_table *table;
    // The values that mark the source's rows in a merged table. A truncate removes only those.
    weir_pairs scope;
    const weir_change *changes;
    size_t count;
} weir_batch;

// Encodes changes for weir_load. Calls run in parallel, on any instance, and must write nothing.
void weir_prepare(const weir_batch *batch, weir_buffer *prepared);
// A table's calls come in source order. What is held until weir_flush must be in memory from malloc.
void weir_load(const weir_table *table, weir_str prepared);
// Returns once all that was loaded is durable.
void weir_flush(void);

// An alerter

typedef enum { WEIR_RESOLVED, WEIR_WARNING, WEIR_CRITICAL } weir_severity;

// `kind` names the condition. An alert and its resolution share it.
typedef struct {
    const char *pipeline, *kind;
    weir_severity severity;
    const char *message;
    struct timespec raised;
    weir_pairs labels;
} weir_alert;

void weir_notify(const weir_alert *alert);

#endif
