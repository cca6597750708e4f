/* CTC and monotonic alignment through the public interface, on every back end. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "check.h"
#include "elmark.h"

/* Two frames: "1" is spelt 01, 10 or 11, and "11" does not fit. */
static void test_by_hand(void) {
    double scores[] = {log(0.4), log(0.6), log(0.3), log(0.7)}, losses[3], gradient[2][3][2];
    elmark_padded batch = {{scores, ELMARK_FLOAT64, 2, 2}, 3, .stride = 0};
    elmark_targets targets = {(int64_t[]){1, 1, 1}, (int64_t[]){1, 0, 2}};
    CHECK(elmark_ctc_loss(&batch, &targets, losses, gradient) == ELMARK_OK);
    CHECK(fabs(losses[0] + log(0.88)) < 1e-12 && fabs(losses[1] + log(0.12)) < 1e-12);
    CHECK(losses[2] == INFINITY && gradient[0][2][0] == 0);
    CHECK(fabs(gradient[0][0][0] - (0.4 - 0.28 / 0.88)) < 1e-12);

    int64_t path[3][2];
    CHECK(elmark_ctc_align(&batch, &targets, losses, *path) == ELMARK_IMPOSSIBLE);
    CHECK(strstr(elmark_last_error(), "sequence 2 cannot fit"));
    batch.n_sequences = 2;
    CHECK(elmark_ctc_align(&batch, &targets, losses, *path) == ELMARK_OK);
    CHECK(path[0][0] == 1 && path[0][1] == 1 && path[1][0] == 0 && path[1][1] == 0);
    CHECK(fabs(losses[0] - log(0.42)) < 1e-12);
    CHECK(elmark_monotonic_align(&batch, (int64_t[]){2, 1}, losses, *path) == ELMARK_OK);
    CHECK(path[0][0] == 0 && path[0][1] == 1 && fabs(losses[0] - log(0.28)) < 1e-12);
}

/* Long enough for checkpoints. Every third frame has a label, and any other class costs 1,000. */
static void test_planted_path(elmark_type type) {
    enum { LABELS = 400, FRAMES = 3 * LABELS, CLASSES = 19 };
    static double doubles[FRAMES * CLASSES], gradient[FRAMES * CLASSES];
    static float floats[FRAMES * CLASSES];
    static int64_t labels[LABELS], planted[FRAMES], path[FRAMES];
    for (int t = 0; t < FRAMES; t++) {
        planted[t] = t % 3 ? 0 : (labels[t / 3] = 1 + rand() % (CLASSES - 1));
        for (int c = 0; c < CLASSES; c++)
            doubles[t * CLASSES + c] = floats[t * CLASSES + c] = c == planted[t] ? -1 : -1000;
    }
    bool single = type == ELMARK_FLOAT32;
    elmark_padded batch = {{single ? (void *)floats : doubles, type, FRAMES, CLASSES}, 1};
    elmark_targets targets = {labels, &(int64_t){LABELS}};
    double best, loss;
    CHECK(elmark_ctc_align(&batch, &targets, &best, path) == ELMARK_OK);
    CHECK(best == -FRAMES && memcmp(path, planted, sizeof path) == 0);
    CHECK(elmark_ctc_loss(&batch, &targets, &loss, gradient) == ELMARK_OK);
    CHECK(fabs(loss - FRAMES) < 1e-3);
    for (int k = 0; k < FRAMES * CLASSES; k++) {
        float rounded;
        memcpy(&rounded, (char *)gradient + k * sizeof rounded, sizeof rounded);
        CHECK(fabs((single ? rounded : gradient[k]) - (doubles[k] == -1) * (exp(-1) - 1)) < 1e-5);
    }
}

int main(void) {
    const char *backends[] = {"generic", "neon", "avx2", "avx512"};
    for (int k = 0; k < 4; k++) {
        if (elmark_set_backend(backends[k]) != ELMARK_OK)
            continue;
        test_by_hand();
        test_planted_path(ELMARK_FLOAT64);
        test_planted_path(ELMARK_FLOAT32);
    }
    return finish();
}
