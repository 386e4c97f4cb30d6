// What the example needs from a board.

#ifndef BOARD_H
#define BOARD_H

#include <stddef.h>
#include <stdint.h>

void board_init(void);
// Differs at each start: a random number, or a counter in flash.
uint64_t board_get_boot_id(void);
uint64_t board_get_uptime_ms(void);
uint16_t board_wait_for_reading(void);
void board_transmit(const uint8_t *bytes, size_t length);

#endif
