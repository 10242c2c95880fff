#include <assert.h>
#include <stdio.h>
#include <string.h>

#include "weir.h"

typedef struct {
    weir_table *input, *tags;
    weir_column *domain, *tag;
} tables;

static const char *suffix;

void weir_init(void) { suffix = weir_config("/suffix"); }

void *weir_declare(weir_table *input) {
    tables *it = weir_alloc(sizeof *it);
    it->input = input;
    if (!strcmp(input->name, "users")) {
        weir_table *output = weir_output(input);
        output->name = "people";
        weir_remove(output, "secret");
        it->domain = weir_add(output, "domain", "text");
        it->tags = weir_add_output(input, "tags");
        weir_column *id = weir_copy(it->tags, weir_find(input, "id"));
        it->tag = weir_add(it->tags, "tag", "text");
        weir_set_key(it->tags, id, it->tag, NULL);
    } else if (strcmp(input->name, "every") != 0) {
        weir_find(input, "note");
    }
    return it;
}

#define UPDATE(name, kind, type, changed)                                                                      \
    do {                                                                                                       \
        weir_column *column = weir_find(input, name);                                                          \
        type it;                                                                                               \
        if (weir_has(row, column) && weir_get_##kind(row, column, &it)) weir_set_##kind(row, column, changed); \
    } while (0)

static weir_str wrap(const char *before, weir_str text, const char *after) {
    weir_buffer all = {0};
    weir_printf(&all, "%s", before);
    weir_append(&all, text);
    weir_printf(&all, "%s", after);
    return (weir_str){all.data, all.size};
}

static weir_str reverse(weir_str bytes) {
    char *data = weir_alloc(bytes.size);
    for (size_t i = 0; i < bytes.size; i++) data[i] = bytes.data[bytes.size - 1 - i];
    return (weir_str){data, bytes.size};
}

static void every(weir_table *input, weir_row *row) {
    UPDATE("yes", int, int64_t, !it);
    UPDATE("big", int, int64_t, it + 1);
    UPDATE("huge", uint, uint64_t, it - 1);
    UPDATE("single", float, double, it * 2);
    UPDATE("double", float, double, it / 2);
    UPDATE("price", decimal, weir_decimal, ((weir_decimal){-it.units, it.scale}));
    UPDATE("name", text, weir_str, wrap("", it, suffix));
    UPDATE("blob", text, weir_str, reverse(it));
    UPDATE("doc", text, weir_str, wrap("[", it, "]"));
    UPDATE("day", time, struct timespec, ((struct timespec){it.tv_sec + 86400}));
    UPDATE("span", time, struct timespec, ((struct timespec){-it.tv_sec - 1, 1000000000 - it.tv_nsec}));
    UPDATE("at", time, struct timespec, it);
    UPDATE("instant", time, struct timespec, ((struct timespec){it.tv_sec + 1, it.tv_nsec}));
}

static char *text_of(const weir_table *input, const weir_row *row, const char *name) {
    weir_str text = {"", 0};
    weir_get_text(row, weir_find(input, name), &text);
    return memcpy(weir_alloc(text.size + 1), text.data, text.size);
}

static bool user(const tables *it, weir_row *row) {
    const char *at = strchr(text_of(it->input, row, "EMAIL"), '@');
    if (at) {
        weir_set_text(row, it->domain, weir_cstr(at + 1));
    } else {
        weir_set_null(row, weir_find(it->input, "email"));
    }
    for (char *tag = strtok(text_of(it->input, row, "tags"), " "); tag; tag = strtok(NULL, " ")) {
        weir_set_text(weir_emit(row, it->tags), it->tag, weir_cstr(tag));
    }
    int64_t flag;
    if (!weir_get_int(row, weir_find(it->input, "flag"), &flag)) return false;
    if (flag == 6) return weir_fatal("no more");
    if (flag == 7) return weir_reject("not this one");
    assert(flag != 8 && "too much");
    if (flag == 9) weir_set_text(row, weir_find(it->input, "flag"), weir_cstr("nine"));
    return flag == 0;
}

bool weir_apply(void *state, weir_row *row) {
    weir_table *input = ((tables *)state)->input;
    if (((tables *)state)->tags) return user(state, row);
    if (!strcmp(input->name, "every")) {
        every(input, row);
    } else {
        // WASI's own memory must outlast each batch's.
        fputs(" ", stdout);
        fflush(stdout);
        UPDATE("note", text, weir_str, wrap("", it, "/c"));
    }
    return true;
}
