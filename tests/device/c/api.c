// Calls every function of the C API. It prints results for comparison with the Rust core, and a line
// for each unexpected status.

#include "densight.h"
#include "support.h"

#include <math.h>
#include <string.h>

#define STRINGIFY(number) #number
#define FORMAT_LINE(number) STRINGIFY(number)
#define ASSERT_TRUE(condition) ((condition) ? (void)0 : print_text("failed at line " FORMAT_LINE(__LINE__) "\n"))
#define ASSERT_STATUS(name, call) ASSERT_TRUE((call) == DENSIGHT_STATUS_##name)
#define ASSERT_OK(call) ASSERT_STATUS(OK, call)

static densight_sender sender;
static densight_sketch sketch;
static densight_range_sketch range_sketch;
static densight_pair_sketch pair_sketch;
static densight_detector detector;
static densight_predictor predictor;
static densight_knn knn;
static densight_row_stream row_stream;
static uint8_t buffer[DENSIGHT_MAX_BUFFER_BYTES];
static size_t length;

static void initialize_objects(uint64_t boot) {
    ASSERT_OK(densight_sender_init(&sender, "boiler", boot));
    ASSERT_OK(densight_sketch_init(&sketch));
    ASSERT_OK(densight_range_sketch_init(&range_sketch, 1000.0f, 4095.0f));
    ASSERT_OK(densight_pair_sketch_init(&pair_sketch));
    ASSERT_OK(densight_detector_init(&detector, 1000, 1.0f));
    ASSERT_OK(densight_predictor_init(&predictor));
    ASSERT_OK(densight_knn_init(&knn, 3));
    ASSERT_OK(densight_row_stream_init(&row_stream));
}

static void check_invalid_arguments(void) {
    static const float row[DENSIGHT_MAX_FEATURES + 1] = {0};
    densight_prediction prediction;
    float value;
    bool has_changed;
    ASSERT_STATUS(UNINITIALIZED, densight_sketch_insert(&sketch, 1.0f));
    ASSERT_STATUS(UNINITIALIZED, densight_detector_push(&detector, 1.0f, &has_changed));
    ASSERT_STATUS(UNINITIALIZED, densight_predictor_learn(&predictor, row, 1, 1.0f));
    memset(&knn, 0xFF, sizeof knn);
    ASSERT_STATUS(UNINITIALIZED, densight_knn_restore(&knn, buffer, sizeof buffer));
    ASSERT_OK(densight_sketch_init(&sketch));
    ASSERT_STATUS(UNINITIALIZED, densight_sketch_save(&sketch, &sender, buffer, sizeof buffer, &length));

    initialize_objects(1);
    ASSERT_STATUS(NULL_POINTER, densight_sketch_init(NULL));
    ASSERT_STATUS(NULL_POINTER, densight_range_sketch_insert_integer(NULL, 1));
    ASSERT_STATUS(NULL_POINTER, densight_sketch_compute_quantile(&sketch, 0.5f, NULL));
    ASSERT_STATUS(NULL_POINTER, densight_sketch_restore(&sketch, NULL, 0));
    ASSERT_STATUS(NULL_POINTER, densight_sketch_encode_cumulative(&sketch, &sender, NULL, buffer, 99, &length));
    ASSERT_STATUS(NULL_POINTER, densight_detector_save(&detector, NULL, 99, &length));
    ASSERT_STATUS(NULL_POINTER, densight_knn_learn(&knn, NULL, 1, 1.0f));
    ASSERT_STATUS(INVALID_ARGUMENT, densight_sender_init(&sender, "\xFF", 1));
    ASSERT_STATUS(INVALID_ARGUMENT, densight_range_sketch_init(&range_sketch, 1.0f, 1.0f));
    ASSERT_STATUS(INVALID_ARGUMENT, densight_sketch_compute_quantile(&sketch, 99.0f, &value));
    ASSERT_STATUS(INVALID_ARGUMENT, densight_sketch_encode_cumulative(&sketch, &sender, "", buffer, 99, &length));
    ASSERT_STATUS(INVALID_ARGUMENT, densight_knn_init(&knn, DENSIGHT_MAX_NEIGHBOURS + 1));
    ASSERT_STATUS(INVALID_ARGUMENT, densight_predictor_learn(&predictor, row, DENSIGHT_MAX_FEATURES + 1, 1.0f));
    ASSERT_STATUS(INVALID_ARGUMENT, densight_row_stream_encode_rows(&row_stream, &sender, "t", "x,y", row, 3, 1, 0,
                                                                    buffer, sizeof buffer, &length));
    ASSERT_STATUS(NOT_FINITE, densight_sketch_insert(&sketch, NAN));
    ASSERT_STATUS(NOT_FINITE, densight_detector_push(&detector, INFINITY, &has_changed));
    ASSERT_STATUS(OUT_OF_RANGE, densight_range_sketch_insert_integer(&range_sketch, 5000));
    ASSERT_STATUS(NO_DATA, densight_sketch_compute_density(&sketch, 0.0f, 0.0f, &value));
    ASSERT_STATUS(NO_DATA, densight_predictor_predict(&predictor, row, 1, &prediction));

    ASSERT_OK(densight_sketch_insert(&sketch, 1.0f));
    ASSERT_STATUS(BUFFER_TOO_SMALL, densight_sketch_encode_interval(&sketch, &sender, "t", 1, buffer, 9, &length));
    ASSERT_TRUE(length == 0);
    ASSERT_OK(densight_sketch_save(&sketch, &sender, buffer, sizeof buffer, &length));
    ASSERT_STATUS(CORRUPT_RECORD, densight_sketch_restore(&sketch, buffer, length - 1));
    ASSERT_STATUS(WRONG_RECORD_TYPE, densight_detector_restore(&detector, buffer, length));
    memset(buffer, 0xFF, sizeof buffer);
    ASSERT_STATUS(NO_RECORD, densight_sketch_restore(&sketch, buffer, sizeof buffer));
    ASSERT_OK(densight_sketch_compute_quantile(&sketch, 0.5f, &value));
    ASSERT_TRUE(value == 1.0f);
    ASSERT_OK(densight_sketch_clear(&sketch));
    ASSERT_OK(densight_range_sketch_clear(&range_sketch));
    ASSERT_STATUS(NO_DATA, densight_sketch_compute_quantile(&sketch, 0.5f, &value));
}

static void learn_readings(uint32_t seed, float shift) {
    for (int row = 0; row < 1500; row++) {
        const float features[] = {generate_reading(&seed), generate_reading(&seed)};
        const float x = features[0], y = features[1] - x;
        bool has_changed;
        ASSERT_OK(row % 2 ? densight_sketch_insert(&sketch, x) : densight_sketch_insert_integer(&sketch, (int32_t)x));
        (void)(row % 2 ? densight_range_sketch_insert(&range_sketch, x)
                       : densight_range_sketch_insert_integer(&range_sketch, (int32_t)x));
        ASSERT_OK(densight_pair_sketch_insert(&pair_sketch, x, y));
        ASSERT_OK(densight_detector_push(&detector, x + shift, &has_changed));
        ASSERT_OK(densight_predictor_learn(&predictor, features, 2, y));
        ASSERT_OK(densight_knn_learn(&knn, features, 2, y));
    }
}

// Saves every object to simulated flash, and restores it in the next boot.
static void simulate_reboot(void) {
    static uint8_t flash[6][DENSIGHT_MAX_BUFFER_BYTES];
    ASSERT_OK(densight_sketch_save(&sketch, &sender, flash[0], DENSIGHT_SKETCH_BUFFER_BYTES, &length));
    memset(flash[0] + length, 0xFF, sizeof flash[0] - length);
    ASSERT_OK(densight_range_sketch_save(&range_sketch, &sender, flash[1], DENSIGHT_SKETCH_BUFFER_BYTES, &length));
    ASSERT_OK(densight_pair_sketch_save(&pair_sketch, &sender, flash[2], sizeof flash[2], &length));
    ASSERT_OK(densight_detector_save(&detector, flash[3], sizeof flash[3], &length));
    ASSERT_OK(densight_predictor_save(&predictor, flash[4], sizeof flash[4], &length));
    ASSERT_OK(densight_knn_save(&knn, flash[5], sizeof flash[5], &length));
    initialize_objects(2);
    ASSERT_OK(densight_sketch_restore(&sketch, flash[0], sizeof flash[0]));
    ASSERT_OK(densight_range_sketch_restore(&range_sketch, flash[1], sizeof flash[1]));
    ASSERT_OK(densight_pair_sketch_restore(&pair_sketch, flash[2], sizeof flash[2]));
    ASSERT_OK(densight_detector_restore(&detector, flash[3], sizeof flash[3]));
    ASSERT_OK(densight_predictor_restore(&predictor, flash[4], sizeof flash[4]));
    ASSERT_OK(densight_knn_restore(&knn, flash[5], sizeof flash[5]));
}

static void print_estimates(void) {
    static const float query[] = {2000.0f, 2500.0f};
    densight_summary summary, range_summary;
    densight_prediction prediction, knn_prediction;
    float results[12];
    ASSERT_OK(densight_sketch_summarize(&sketch, &summary));
    ASSERT_OK(densight_range_sketch_summarize(&range_sketch, &range_summary));
    ASSERT_OK(densight_sketch_compute_quantile(&sketch, 0.99f, &results[0]));
    ASSERT_OK(densight_range_sketch_compute_quantile(&range_sketch, 0.5f, &results[1]));
    ASSERT_OK(densight_sketch_compute_density(&sketch, 2000.0f, 0.0f, &results[2]));
    ASSERT_OK(densight_range_sketch_compute_density(&range_sketch, 2000.0f, 200.0f, &results[3]));
    ASSERT_OK(densight_detector_compute_score(&detector, 9000.0f, &results[4]));
    ASSERT_OK(densight_predictor_predict(&predictor, query, 2, &prediction));
    ASSERT_OK(densight_knn_predict(&knn, query, 2, &knn_prediction));
    results[5] = prediction.value;
    results[6] = prediction.half_width;
    results[7] = knn_prediction.value;
    results[8] = (float)summary.count;
    results[9] = summary.mean;
    results[10] = (float)range_summary.count;
    results[11] = range_summary.max;
    print_bytes("estimates", results, sizeof results);
}

static void print_frame(densight_status status) {
    ASSERT_OK(status);
    print_bytes("frame", buffer, length);
}

static void print_frames(void) {
    static const float rows[] = {1.0f, 2.0f, 3.0f, 4.0f};
    const size_t capacity = DENSIGHT_SKETCH_BUFFER_BYTES;
    print_frame(densight_sketch_encode_cumulative(&sketch, &sender, "a", buffer, capacity, &length));
    print_frame(densight_range_sketch_encode_cumulative(&range_sketch, &sender, "b", buffer, capacity, &length));
    print_frame(densight_sketch_encode_interval(&sketch, &sender, "c", 5000, buffer, capacity, &length));
    print_frame(densight_range_sketch_encode_interval(&range_sketch, &sender, "d", 5000, buffer, capacity, &length));
    print_frame(densight_pair_sketch_encode_interval(&pair_sketch, &sender, "x", "y", 5000, buffer, sizeof buffer,
                                                     &length));
    print_frame(densight_detector_encode_status(&detector, &sender, "a", buffer, capacity, &length));
    print_frame(densight_row_stream_encode_rows(&row_stream, &sender, "e", "u,v", rows, 4, 5000, 1000, buffer,
                                                capacity, &length));
}

int main(void) {
    densight_detector_state state;
    densight_summary summary;
    check_invalid_arguments();
    initialize_objects(1);
    learn_readings(1, 0.0f);
    simulate_reboot();
    learn_readings(2, 3000.0f);
    print_estimates();
    print_frames();

    ASSERT_STATUS(NO_DATA, densight_sketch_summarize(&sketch, &summary));
    ASSERT_OK(densight_detector_get_state(&detector, &state));
    ASSERT_TRUE(state.is_shift_open && state.remaining_baseline_count == 0);
    ASSERT_OK(densight_detector_reset_baseline(&detector, 960));
    ASSERT_OK(densight_detector_get_state(&detector, &state));
    ASSERT_TRUE(!state.is_shift_open && state.remaining_baseline_count == 960);
    print_text("done\n");
    return 0;
}
