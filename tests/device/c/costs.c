// One function for each feature. The linker binds `run_feature` to one of them and discards the others,
// so the program's size is that of the feature. It prints the feature's stack usage.

#include "densight.h"
#include "support.h"

#define STACK_PAINT 0xCCCCCCCCu
#define PAINTED_WORD_COUNT 8192
#define SAMPLE_COUNT 20000u

void run_feature(void);

static densight_sender sender;
static densight_sketch sketch;
static densight_range_sketch range_sketch;
static densight_pair_sketch pair_sketch;
static densight_detector detector;
static densight_predictor predictor;
static densight_knn knn;
static densight_row_stream row_stream;
static uint8_t sketch_buffer[DENSIGHT_SKETCH_BUFFER_BYTES], buffer[DENSIGHT_MAX_BUFFER_BYTES];
static size_t length;
static uint32_t seed = 1;
static volatile float sink;

void use_nothing(void) {
    sink = generate_reading(&seed);
}

void use_sketch(void) {
    densight_sketch_init(&sketch);
    for (int row = 0; row < 2000; row++) {
        densight_sketch_insert(&sketch, generate_reading(&seed));
    }
}

void use_range_sketch(void) {
    densight_range_sketch_init(&range_sketch, 0.0f, 4095.0f);
    densight_range_sketch_insert(&range_sketch, generate_reading(&seed));
}

void use_sketch_with_quantiles(void) {
    float quantile;
    use_sketch();
    densight_sketch_compute_quantile(&sketch, 0.99f, &quantile);
}

void use_sketch_with_density(void) {
    float density;
    use_sketch();
    densight_sketch_compute_density(&sketch, 2000.0f, 0.0f, &density);
}

void use_sketch_with_frames(void) {
    use_sketch();
    densight_sender_init(&sender, "device", 1);
    densight_sketch_encode_interval(&sketch, &sender, "a", 1, sketch_buffer, sizeof sketch_buffer, &length);
}

void use_sketch_with_persistence(void) {
    use_sketch();
    densight_sender_init(&sender, "device", 1);
    densight_sketch_save(&sketch, &sender, sketch_buffer, sizeof sketch_buffer, &length);
    densight_sketch_restore(&sketch, sketch_buffer, sizeof sketch_buffer);
}

void use_pair_sketch_with_frames(void) {
    densight_sender_init(&sender, "device", 1);
    densight_pair_sketch_init(&pair_sketch);
    for (int row = 0; row < 2000; row++) {
        densight_pair_sketch_insert(&pair_sketch, generate_reading(&seed), sink);
    }
    densight_pair_sketch_encode_interval(&pair_sketch, &sender, "x", "y", 1, buffer, sizeof buffer, &length);
}

void use_row_frames(void) {
    const float row[] = {generate_reading(&seed), 1.0f};
    densight_sender_init(&sender, "device", 1);
    densight_row_stream_init(&row_stream);
    densight_row_stream_encode_rows(&row_stream, &sender, "a", "x,y", row, 2, 1, 0, sketch_buffer,
                                    sizeof sketch_buffer, &length);
}

void use_detector(void) {
    densight_detector_init(&detector, 1000, 1.0f);
    for (int row = 0; row < 2000; row++) {
        bool has_changed;
        densight_detector_push(&detector, generate_reading(&seed) * (row < 1500 ? 1.0f : 9.0f), &has_changed);
    }
}

void use_detector_with_frames(void) {
    use_detector();
    densight_sender_init(&sender, "device", 1);
    densight_detector_encode_status(&detector, &sender, "a", sketch_buffer, sizeof sketch_buffer, &length);
}

void use_detector_with_persistence(void) {
    use_detector();
    densight_detector_save(&detector, buffer, sizeof buffer, &length);
    densight_detector_restore(&detector, buffer, sizeof buffer);
}

void use_predictor(void) {
    densight_prediction prediction;
    densight_predictor_init(&predictor);
    for (int row = 0; row < 200; row++) {
        const float x = generate_reading(&seed);
        densight_predictor_predict(&predictor, &x, 1, &prediction);
        densight_predictor_learn(&predictor, &x, 1, x);
    }
}

void use_predictor_with_persistence(void) {
    use_predictor();
    densight_predictor_save(&predictor, buffer, sizeof buffer, &length);
    densight_predictor_restore(&predictor, buffer, sizeof buffer);
}

void use_knn(void) {
    densight_prediction prediction;
    densight_knn_init(&knn, 4);
    for (int row = 0; row < 200; row++) {
        const float x = generate_reading(&seed);
        densight_knn_predict(&knn, &x, 1, &prediction);
        densight_knn_learn(&knn, &x, 1, x);
    }
}

void use_knn_with_persistence(void) {
    use_knn();
    densight_knn_save(&knn, buffer, sizeof buffer, &length);
    densight_knn_restore(&knn, buffer, sizeof buffer);
}

typedef densight_status (*insert_function)(void *object, float x);

// Returns the SysTick ticks of SAMPLE_COUNT calls.
__attribute__((noipa)) static uint32_t count_ticks(insert_function insert, void *object) {
    uint32_t total = 0, state = 1;
    for (uint32_t row = 0; row < SAMPLE_COUNT; row++) {
        const float x = generate_reading(&state);
        const uint32_t start = SYSTICK_CURRENT;
        insert(object, x);
        total += (start - SYSTICK_CURRENT) & 0xFFFFFF;
    }
    return total;
}

static void do_nothing(void) {
}

void count_insert_ticks(void) {
    void (*const functions[])(void) = {do_nothing, (void (*)(void))densight_sketch_insert,
                                       (void (*)(void))densight_range_sketch_insert};
    void *const objects[] = {NULL, &sketch, &range_sketch};
    SYSTICK_RELOAD = 0xFFFFFF;
    SYSTICK_CONTROL = SYSTICK_ENABLE;
    densight_sketch_init(&sketch);
    densight_range_sketch_init(&range_sketch, 0.0f, 4095.0f);
    for (int index = 0; index < 3; index++) {
        const uint32_t tick_count = count_ticks((insert_function)functions[index], objects[index]);
        print_bytes("ticks", &tick_count, sizeof tick_count);
    }
}

int main(void) {
    uintptr_t stack_pointer;
    __asm__ volatile("mov %0, sp" : "=r"(stack_pointer));
    const volatile uint32_t *top = (const volatile uint32_t *)stack_pointer;
    volatile uint32_t *word = (volatile uint32_t *)stack_pointer - PAINTED_WORD_COUNT;
    for (int index = 0; index < PAINTED_WORD_COUNT; index++) {
        word[index] = STACK_PAINT;
    }
    run_feature();
    while (word < top && *word == STACK_PAINT) {
        word++;
    }
    const uint32_t stack_bytes = (uint32_t)(top - word) * sizeof *word;
    print_bytes("stack", &stack_bytes, sizeof stack_bytes);
    return 0;
}
