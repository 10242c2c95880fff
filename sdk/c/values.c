// Decimals and times, which travel as text.
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "internal.h"

enum { NANOS = 1000000000, MOST_DIGITS = 38, LONGEST_TIME = 64 };

bool weir_get_decimal(const weir_row *row, weir_column *column, weir_decimal *value) {
    weir_str text;
    if (!weir_get_text(row, column, &text)) return false;
    if (!text.size || !isdigit((unsigned char)text.data[text.size - 1])) return weir__misread(column, "weir_decimal");
    bool negative = text.size && text.data[0] == '-', past_point = false;
    *value = (weir_decimal){0};
    for (size_t i = negative, digits = 0; i < text.size; i++) {
        char next = text.data[i];
        if (next == '.' && !past_point) {
            past_point = true;
            continue;
        }
        digits += value->units || next != '0';
        if (next < '0' || next > '9' || digits > MOST_DIGITS) return weir__misread(column, "weir_decimal");
        value->units = 10 * value->units + (negative ? '0' - next : next - '0');
        value->scale += past_point;
    }
    return true;
}

void weir_set_decimal(weir_row *row, weir_column *column, weir_decimal value) {
    char digits[MOST_DIGITS + 2] = {0}, *first = digits + MOST_DIGITS + 1;
    __int128 rest = value.units;
    do *--first = (char)('0' + abs((int)(rest % 10)));
    while (rest /= 10);
    int count = (int)strlen(first), whole = count > value.scale ? count - value.scale : 0;
    weir_buffer text = {0};
    weir_printf(&text, "%s%.*s", value.units < 0 ? "-" : "", whole ? whole : 1, whole ? first : "0");
    if (value.scale > 0) weir_append(&text, weir_cstr("."));
    for (int zeros = value.scale < 0 ? -value.scale : value.scale - count; zeros > 0; zeros--)
        weir_append(&text, weir_cstr("0"));
    if (value.scale > 0) weir_append(&text, weir_cstr(first + whole));
    weir_set_text(row, column, (weir_str){text.data, text.size});
}

static struct timespec negate(struct timespec span) {
    return (struct timespec){-span.tv_sec - (span.tv_nsec > 0), (NANOS - span.tv_nsec) % NANOS};
}

static long read_fraction(const char *text) {
    const char *digit = strchr(text, '.');
    long nanos = 0;
    for (long unit = NANOS / 10; digit && *++digit >= '0' && *digit <= '9'; unit /= 10) nanos += unit * (*digit - '0');
    return nanos;
}

bool weir_get_time(const weir_row *row, weir_column *column, struct timespec *value) {
    weir_str spelled;
    if (!weir_get_text(row, column, &spelled)) return false;
    if (column->kind < WEIR_DATE || column->kind > WEIR_TIMESTAMP) return weir__misread(column, "struct timespec");
    char text[LONGEST_TIME];
    snprintf(text, sizeof text, "%.*s", (int)spelled.size, spelled.data);
    struct tm at = {0};
    if (column->kind == WEIR_TIME && sscanf(text, "%d:%d:%d", &at.tm_hour, &at.tm_min, &at.tm_sec) == 3) {
        *value = (struct timespec){((time_t)abs(at.tm_hour) * 60 + at.tm_min) * 60 + at.tm_sec, read_fraction(text)};
        *value = text[0] == '-' ? negate(*value) : *value;
        return true;
    }
    int parts =
        sscanf(text, "%d-%d-%dT%d:%d:%d", &at.tm_year, &at.tm_mon, &at.tm_mday, &at.tm_hour, &at.tm_min, &at.tm_sec);
    at.tm_year -= 1900;
    int month = --at.tm_mon, day = at.tm_mday;
    *value = (struct timespec){timegm(&at), read_fraction(text)};
    // timegm moves a day that does not exist.
    return (parts >= 3 && at.tm_mon == month && at.tm_mday == day) || weir__misread(column, "struct timespec");
}

void weir_set_time(weir_row *row, weir_column *column, struct timespec value) {
    weir_buffer text = {0};
    struct tm at = {0};
    gmtime_r(&value.tv_sec, &at);
    if (column->kind == WEIR_TIME) {
        struct timespec span = value.tv_sec < 0 ? negate(value) : value;
        long long seconds = span.tv_sec;
        weir_printf(&text, "%s%lld:%02lld:%02lld.%09ld", value.tv_sec < 0 ? "-" : "", seconds / 3600, seconds / 60 % 60,
                    seconds % 60, span.tv_nsec);
    } else {
        weir_printf(&text, "%04d-%02d-%02d", at.tm_year + 1900, at.tm_mon + 1, at.tm_mday);
        // A date keeps any time of day, for the host to refuse.
        if (column->kind != WEIR_DATE || at.tm_hour || at.tm_min || at.tm_sec || value.tv_nsec) {
            weir_printf(&text, "T%02d:%02d:%02d.%09ld%s", at.tm_hour, at.tm_min, at.tm_sec, value.tv_nsec,
                        column->kind == WEIR_DATETIME ? "" : "Z");
        }
    }
    weir_set_text(row, column, (weir_str){text.data, text.size});
}
