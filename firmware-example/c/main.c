// A sensor that sends the distribution of its readings twice a second, and alerts on change.

#include "board.h"
#include "densight.h"

#define CHANNEL "adc"
#define READINGS_PER_REPORT 500
#define BASELINE_READINGS 4000

static densight_sender sender;
static densight_sketch sketch;
static densight_detector detector;
static uint8_t buffer[DENSIGHT_SKETCH_BUFFER_BYTES];

static void send_alert_status(void) {
    size_t length;
    densight_detector_encode_status(&detector, &sender, CHANNEL, buffer, sizeof buffer, &length);
    board_transmit(buffer, length); // After a failure, length is 0.
}

static void send_interval(void) {
    size_t length;
    densight_sketch_encode_interval(&sketch, &sender, CHANNEL, board_get_uptime_ms(), buffer, sizeof buffer,
                                    &length);
    board_transmit(buffer, length);
}

int main(void) {
    board_init();
    densight_sender_init(&sender, "stm32f405", board_get_boot_id());
    densight_sketch_init(&sketch);
    densight_detector_init(&detector, BASELINE_READINGS, 1.0f);

    for (uint32_t count = 1;; count++) {
        const uint16_t reading = board_wait_for_reading();
        const bool is_report_due = count % READINGS_PER_REPORT == 0;
        bool has_alert_changed;
        densight_sketch_insert_integer(&sketch, reading);
        densight_detector_push(&detector, reading, &has_alert_changed);
        if (has_alert_changed || is_report_due) {
            send_alert_status();
        }
        if (is_report_due) {
            send_interval();
        }
    }
}
