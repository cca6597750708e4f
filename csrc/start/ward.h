#ifndef ELMARK_WARD_H
#define ELMARK_WARD_H

typedef struct {
    int count, width;
    double *sizes; /* count */
    float *means;  /* count x width */
    int *partners; /* room for count values */
    double *costs; /* the same */
} clusters;

/* Merges the two clusters that add least to the squared error (Ward 1963), until `count` are left
 * in the first rows. Takes time in proportion to the square of their number. */
void elmark_merge_clusters(clusters *all, int count);

#endif
