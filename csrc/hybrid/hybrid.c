/* Labels sequences as Python's HybridHMM does, with an ELM for its classifier. */
#include <math.h>
#include <string.h>

#include "elm/layer.h"
#include "hmm/schedule/job.h"
#include "linalg/matrix.h"
#include "runtime/fpmode.h"
#include "runtime/sizes.h"
#include "runtime/small.h"
#include "runtime/status.h"

enum { BLOCK_VALUES = ELMARK_SMALL ? 256 : 1 << 20 }; /* of the windows that are held at once */

static int check(const elmark_hybrid *self, const elmark_sequences *data) {
    REQUIRE(self && self->elm && self->hmm && data, "the model or the data is NULL");
    TRY(elmark_matrix_check(&data->frames, "X"));
    REQUIRE(self->n_classes >= 1 && self->n_shifts >= 1, "a hybrid needs classes and shifts");
    REQUIRE(data->frames.columns * self->n_shifts == self->elm->x_columns,
            "X has %lld columns, but the model expects %lld", (long long)data->frames.columns,
            (long long)(self->elm->x_columns / self->n_shifts));
    REQUIRE(!data->seams, "a hybrid needs whole sequences, and takes no seams");
    if (data->offsets)
        TRY(elmark_check_offsets(data->offsets, data->n_sequences, data->frames.rows));
    for (int64_t t = 0; t < data->frames.rows; t++)
        for (int64_t c = 0; c < data->frames.columns; c++)
            REQUIRE_AT_ROW(isfinite(elmark_matrix_at(&data->frames, t, c)), "X", t,
                           "X[{row}, %lld] is %g, but it must be finite", (long long)c,
                           elmark_matrix_at(&data->frames, t, c));
    return ELMARK_OK;
}

/* The frames around frame t side by side, repeating the ends of its sequence. */
static void write_window(const elmark_hybrid *self, const elmark_matrix *frames, int64_t t,
                         const int64_t *bounds, double *window) {
    for (int s = 0; s < self->n_shifts; s++, window += frames->columns) {
        int64_t row = t + clamp64(self->shifts[s], bounds[0] - t, bounds[1] - 1 - t);
        const void *values = elmark_matrix_rows(frames, row, 1, NULL, ELMARK_FLOAT64, window);
        memmove(window, values, frames->columns * sizeof(double));
    }
}

/* From a row of the ELM's outputs to the weighted log of calibrated posteriors over priors. */
static void calibrate(const elmark_hybrid *self, double *scores) {
    elmark_elm_probabilities(self->sharpness, self->n_classes, scores);
    double highest = -INFINITY, total = 0;
    for (int c = 0; c < self->n_classes; c++) {
        double ratio = (scores[c] + self->least_probability) / self->priors[c];
        scores[c] = log(ratio) / self->temperature + self->biases[c] + log(self->priors[c]);
        highest = fmax(highest, scores[c]);
    }
    for (int c = 0; c < self->n_classes; c++)
        total += exp(scores[c] - highest);
    for (int c = 0; c < self->n_classes; c++)
        scores[c] =
            self->emission_weight * (scores[c] - highest - log(total) - log(self->priors[c]));
}

static int score_windows(const elmark_hybrid *self, const elmark_matrix *windows, double *scores) {
    int64_t n = self->n_classes;
    TRY(elmark_elm_predict(self->elm, windows, self->beta, n, scores));
    /* Backwards, because the outputs may be narrower than the doubles that replace them. */
    for (int64_t i = windows->rows * n; self->elm->precision == ELMARK_FLOAT32 && i-- > 0;) {
        float output;
        memcpy(&output, (char *)scores + i * sizeof output, sizeof output);
        scores[i] = output;
    }
    for (double *row = scores; row < scores + windows->rows * n; row += n) {
        for (int64_t c = 0; c < n; c++)
            row[c] += self->offsets[c];
        calibrate(self, row);
    }
    return ELMARK_OK;
}

static int write_scores(const elmark_hybrid *self, const elmark_sequences *data, double *scores) {
    int64_t n_frames = data->frames.rows, width = self->elm->x_columns, whole[] = {0, n_frames};
    int64_t block = min64(ceil_div(BLOCK_VALUES, width), n_frames);
    const int64_t *bounds = data->offsets ? data->offsets : whole;
    double *windows = elmark_allocate(block * width * sizeof(double));
    int status = windows ? ELMARK_OK : elmark_report(ELMARK_NO_MEMORY);
    fpmode mode = fpmode_enter(KEEP_DENORMALS);
    for (int64_t first = 0; first < n_frames && status == ELMARK_OK; first += block) {
        elmark_matrix rows = {windows, ELMARK_FLOAT64, min64(block, n_frames - first), width};
        for (int64_t t = first; t < first + rows.rows; t++) {
            while (bounds[1] <= t)
                bounds++;
            write_window(self, &data->frames, t, bounds, windows + (t - first) * width);
        }
        status = score_windows(self, &rows, scores + first * self->n_classes);
    }
    fpmode_restore(mode);
    elmark_release(windows);
    return status;
}

int elmark_hybrid_scores(const elmark_hybrid *self, const elmark_sequences *data, double *scores) {
    TRY(check(self, data));
    REQUIRE(scores || data->frames.rows == 0, "an output array is NULL");
    return write_scores(self, data, scores);
}

int elmark_hybrid_viterbi(const elmark_hybrid *self, const elmark_sequences *data, int64_t *path) {
    TRY(check(self, data));
    double *scores = elmark_allocate(data->frames.rows * self->n_classes * sizeof(double));
    int status = scores ? write_scores(self, data, scores) : elmark_report(ELMARK_NO_MEMORY);
    elmark_sequences scored = *data;
    scored.frames = (elmark_matrix){scores, ELMARK_FLOAT64, data->frames.rows, self->n_classes};
    if (status == ELMARK_OK)
        status = elmark_hmm_viterbi(self->hmm, &scored, NULL, path);
    elmark_release(scores);
    return status;
}

void elmark_hybrid_destroy(elmark_hybrid *self) {
    if (!self)
        return;
    elmark_elm_destroy(self->elm);
    elmark_hmm_destroy(self->hmm);
    self->elm = NULL;
    self->hmm = NULL;
}
