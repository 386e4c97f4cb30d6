// Output and seeded readings, on a host and under QEMU. It is valid C99 and C++.

#ifndef SUPPORT_H
#define SUPPORT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __arm__
#include "startup.h"
static inline void print_text(const char *text) {
    call_semihosting(SEMIHOSTING_WRITE_TEXT, text);
}
#else
#include <stdio.h>
static inline void print_text(const char *text) {
    fputs(text, stdout);
}
#endif

// Prints a line with `name` and the bytes in hexadecimal.
static inline void print_bytes(const char *name, const void *bytes, size_t length) {
    static const char digits[] = "0123456789abcdef";
    print_text(name);
    print_text(" ");
    for (size_t index = 0; index < length; index++) {
        const uint8_t byte = ((const uint8_t *)bytes)[index];
        const char text[] = {digits[byte >> 4], digits[byte & 15], 0};
        print_text(text);
    }
    print_text("\n");
}

// The same sequence as `ReadingGenerator::next_normal`.
static inline float generate_reading(uint32_t *state) {
    uint32_t sum = 0;
    for (int term = 0; term < 4; term++) {
        *state = *state * 1664525u + 1013904223u;
        sum += *state >> 12;
    }
    return (float)sum / 1024.0f;
}

#endif
