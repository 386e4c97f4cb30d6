// The vector table and the reset handler.

#include "startup.h"

#include <string.h>

#define COPROCESSOR_ACCESS REGISTER(0xE000ED88)
#define EXIT_SUCCESS_REASON 0x20026

// Defined in link.ld. The address of each size symbol is its value.
extern char data_start[], data_source[], data_size[], bss_start[], bss_size[];

int main(void);

uint32_t call_semihosting(uint32_t operation, const void *argument) {
    register uint32_t result __asm__("r0") = operation;
    register const void *parameter __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xAB" : "+r"(result) : "r"(parameter) : "memory");
    return result;
}

static void handle_fault(void) {
    call_semihosting(SEMIHOSTING_EXIT, NULL);
}

__attribute__((weak)) void handle_systick(void) {
}

void handle_reset(void) {
#ifdef __ARM_FP
    COPROCESSOR_ACCESS |= 0xFu << 20;
    __asm__ volatile("dsb; isb" ::: "memory");
#endif
    memcpy(data_start, data_source, (size_t)data_size);
    memset(bss_start, 0, (size_t)bss_size);
    call_semihosting(SEMIHOSTING_EXIT, main() == 0 ? (const void *)EXIT_SUCCESS_REASON : NULL);
}

// From exception 1. The linker script writes the initial stack pointer before it.
__attribute__((section(".vectors"), used)) static void (*const vectors[])(void) = {
    handle_reset, handle_fault, handle_fault, [14] = handle_systick};
