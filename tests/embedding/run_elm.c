/* Predicts with the exported "model.h". Reads ROWS samples as doubles, and writes their outputs;
 * for a CLASSIFIER, also the label and the probabilities of each. */
#include <stdio.h>

#include "model.h"

int main(void) {
    static double x[ROWS][model_n_inputs], y[ROWS][model_n_outputs];
    elmark_matrix samples = {x, ELMARK_FLOAT64, ROWS, model_n_inputs, 0, 0};
    elmark_elm *elm;
    if (fread(x, sizeof x, 1, stdin) != 1 || model_create(&elm) ||
        model_predict(elm, &samples, (double *)y))
        return fputs(elmark_last_error(), stderr), 1;
    fwrite(y, sizeof y, 1, stdout);
#ifdef CLASSIFIER
    for (int row = 0; row < ROWS; row++) {
        double label = (double)model_label_values[model_best_class(y[row])];
        model_probabilities(y[row]);
        fwrite(&label, sizeof label, 1, stdout);
        fwrite(y[row], sizeof y[row], 1, stdout);
    }
#endif
    elmark_elm_destroy(elm);
}
