// Cortex-M registers and services that a vendor's SDK would supply.

#ifndef STARTUP_H
#define STARTUP_H

#include <stdint.h>

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define SYSTICK_CONTROL REGISTER(0xE000E010)
#define SYSTICK_RELOAD REGISTER(0xE000E014)
#define SYSTICK_CURRENT REGISTER(0xE000E018)
// Also selects the processor's clock.
#define SYSTICK_ENABLE 5u
#define SYSTICK_INTERRUPT 2u

enum { SEMIHOSTING_WRITE_TEXT = 0x04, SEMIHOSTING_TIME = 0x11, SEMIHOSTING_EXIT = 0x18, SEMIHOSTING_ELAPSED = 0x30 };

// Asks QEMU, or a debugger, to perform `operation`.
uint32_t call_semihosting(uint32_t operation, const void *argument);
void handle_systick(void);

#endif
