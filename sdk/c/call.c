// What surrounds the user's code: its memory, config, log and errors.
#include <locale.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "internal.h"

typedef struct block {
    struct block *next;
    max_align_t data[];
} block;

static block *living, *dying;
static abi_result outcome;

static void *allocate(size_t size) {
    block *it = size < SIZE_MAX / 2 ? malloc(sizeof(block) + size) : NULL;
    if (!it) abort();
    it->next = living;
    living = it;
    return it->data;
}

void *weir_alloc(size_t size) { return memset(allocate(size), 0, size); }

// The host never resizes a list. With a zero byte after each, its strings are C's.
__attribute__((export_name("cabi_realloc"))) void *weir__receive(void *old, size_t old_size, size_t align,
                                                                 size_t size) {
    char *list = allocate(size + 1);
    list[size] = 0;
    return list;
}

// The WASI adapter keeps what it takes.
__attribute__((export_name("cabi_realloc_adapter"))) void *weir__give(void *old, size_t old_size, size_t align,
                                                                      size_t size) {
    return malloc(size);
}

void weir__keep(void) { living = NULL; }

__attribute__((constructor)) static void set_up(void) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    setlocale(LC_CTYPE, "C.UTF-8");
    weir__keep();
}

void weir__begin(void) {
    while (dying) {
        block *next = dying->next;
        free(dying);
        dying = next;
    }
    outcome.failed = false;
}

abi_result *weir__end(abi_result result) {
    if (!outcome.failed) outcome = result;
    dying = living;
    living = NULL;
    return &outcome;
}

__attribute__((weak)) void weir_init(void) {}

abi_result *weir__start(void) {
    weir__begin();
    weir_init();
    weir__keep();
    return weir__end((abi_result){0});
}

weir_str weir_cstr(const char *text) { return (weir_str){text, strlen(text)}; }

bool weir_equal(weir_str text, const char *other) {
    return text.size == strlen(other) && (!text.size || !memcmp(text.data, other, text.size));
}

void *weir__extend(weir_buffer *buffer, size_t size) {
    if (size >= buffer->capacity - buffer->size) {
        buffer->capacity = 2 * (buffer->size + size) + 64;
        char *data = allocate(buffer->capacity);
        if (buffer->size) memcpy(data, buffer->data, buffer->size);
        buffer->data = data;
    }
    buffer->size += size;
    return buffer->data + buffer->size - size;
}

void weir_append(weir_buffer *buffer, weir_str text) {
    if (text.size) memcpy(weir__extend(buffer, text.size), text.data, text.size);
}

static weir_str append_formatted(weir_buffer *buffer, const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    int size = vsnprintf(NULL, 0, format, again);
    va_end(again);
    if (size >= 0) vsnprintf(weir__extend(buffer, size), size + 1, format, arguments);
    return (weir_str){buffer->data, buffer->size};
}

// Appends the variadic arguments of the function that it stands in, and gives the buffer's text.
#define FORMAT(buffer)                                                 \
    ({                                                                 \
        va_list arguments;                                             \
        va_start(arguments, format);                                   \
        weir_str text = append_formatted((buffer), format, arguments); \
        va_end(arguments);                                             \
        text;                                                          \
    })

void weir_printf(weir_buffer *buffer, const char *format, ...) { FORMAT(buffer); }

// The host traps on a string that is not UTF-8, and a message may quote any bytes.
static weir_str mend(weir_str text) {
    weir_buffer mended = {0};
    for (size_t at = 0; at < text.size;) {
        int size = mblen(text.data + at, text.size - at);
        weir_append(&mended, size > 0 ? (weir_str){text.data + at, size} : weir_cstr("?"));
        at += size > 0 ? size : 1;
    }
    return (weir_str){mended.data, mended.size};
}

void weir_log(weir_level level, const char *format, ...) {
    weir_str message = mend(FORMAT(&(weir_buffer){0}));
    abi_log(level, message.data, message.size);
}

bool weir__failed(void) { return outcome.failed; }

bool weir__fail(abi_class class, weir_str message) {
    if (!outcome.failed) outcome = (abi_result){.failed = true, .error = {class, mend(message)}};
    return false;
}

bool weir_retry(const char *format, ...) { return weir__fail(RETRY, FORMAT(&(weir_buffer){0})); }
bool weir_reject(const char *format, ...) { return weir__fail(REJECT, FORMAT(&(weir_buffer){0})); }
bool weir_fatal(const char *format, ...) { return weir__fail(FATAL, FORMAT(&(weir_buffer){0})); }

void weir__blame(weir_buffer place) {
    weir_append(&place, weir_cstr(": "));
    weir_append(&place, outcome.error.message);
    outcome.error.message = mend((weir_str){place.data, place.size});
}

const char *weir_config(const char *pointer) {
    OPTION(weir_str) setting;
    abi_setting(pointer, strlen(pointer), &setting);
    return setting.some ? setting.value.data : NULL;
}
