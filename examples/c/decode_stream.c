/* Reads a pump's sensors from standard input, and prints its state LAG readings later.
 * export_pump.py trains the model. Inside the loop the library allocates nothing. */
#include <stdbool.h>

#include "check.h"
#include "pump.h"

enum { LAG = 5 };

static bool read_frame(double *frame) {
    for (int i = 0; i < pump_n_columns; i++)
        if (scanf("%lf", &frame[i]) != 1)
            return false;
    return true;
}

static void print_states(const int64_t *states, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        puts(pump_labels[states[i]]);
}

int main(void) {
    elmark_hmm *hmm;
    elmark_stream *stream;
    check(pump_create(&hmm));
    check(elmark_stream_create(hmm, LAG, &stream));
    size_t bytes = (size_t)check(elmark_hmm_prepare(hmm, 1));
    void *workspace = malloc(bytes);
    if (!workspace)
        return EXIT_FAILURE;
    elmark_use_workspace(workspace, bytes);

    double frame[pump_n_columns];
    int64_t decided[LAG];
    elmark_sequences data = {
        .frames = {.data = frame, .type = ELMARK_FLOAT64, .rows = 1, .columns = pump_n_columns},
        .n_sequences = 1};
    while (read_frame(frame))
        print_states(decided, check(elmark_stream_push(stream, &data, NULL, decided)));
    print_states(decided, check(elmark_stream_finish(stream, decided)));

    elmark_use_workspace(NULL, 0);
    free(workspace);
    elmark_stream_destroy(stream);
    elmark_hmm_destroy(hmm);
    return feof(stdin) ? EXIT_SUCCESS : EXIT_FAILURE;
}
