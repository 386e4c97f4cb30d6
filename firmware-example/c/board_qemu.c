// QEMU's netduinoplus2, an STM32F405 with no ADC: USART2, SysTick and a simulated motor current.

#include "board.h"

#include "startup.h"

#define USART2_STATUS REGISTER(0x40004400)
#define USART2_DATA REGISTER(0x40004404)
#define USART2_CONTROL REGISTER(0x4000440C)
#define USART_TRANSMIT_EMPTY (1u << 7)
#define USART_ENABLE_TRANSMIT (1u << 13 | 1u << 3)
#define CYCLES_PER_MILLISECOND 168000
#define HEALTHY_READINGS 30000

static volatile uint32_t tick_count;
static uint32_t reading_count;

void handle_systick(void) {
    tick_count++;
}

void board_init(void) {
    USART2_CONTROL = USART_ENABLE_TRANSMIT;
    SYSTICK_RELOAD = CYCLES_PER_MILLISECOND - 1;
    SYSTICK_CONTROL = SYSTICK_ENABLE | SYSTICK_INTERRUPT;
}

// The emulated chip has no random number generator, so this uses the host's clocks.
uint64_t board_get_boot_id(void) {
    uint32_t elapsed_nanoseconds[2] = {0, 0};
    call_semihosting(SEMIHOSTING_ELAPSED, elapsed_nanoseconds);
    return (uint64_t)call_semihosting(SEMIHOSTING_TIME, NULL) << 32 | elapsed_nanoseconds[0];
}

uint64_t board_get_uptime_ms(void) {
    return reading_count;
}

// The motor alternates between idle and load. After 30 s the load increases.
uint16_t board_wait_for_reading(void) {
    static uint32_t random_state = 1;
    while (tick_count == reading_count) {
        __asm__ volatile("wfi");
    }
    reading_count++;
    // Marsaglia's xorshift; the sum of its four bytes is close to normal.
    random_state ^= random_state << 13;
    random_state ^= random_state >> 17;
    random_state ^= random_state << 5;
    uint32_t noise = 0;
    for (int shift = 0; shift < 32; shift += 8) {
        noise += random_state >> shift & 0xFF;
    }
    if (reading_count % 200 >= 70) {
        return (uint16_t)(700 + noise);
    }
    return (uint16_t)((reading_count <= HEALTHY_READINGS ? 1300 : 2300) + noise * 3 / 2);
}

void board_transmit(const uint8_t *bytes, size_t length) {
    for (size_t index = 0; index < length; index++) {
        while (!(USART2_STATUS & USART_TRANSMIT_EMPTY)) {
        }
        USART2_DATA = bytes[index];
    }
}
