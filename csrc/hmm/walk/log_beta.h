/* The reversed chain gives each frame's backward variable up to a factor. The factor follows from
 * the sum of alpha * beta over the states being c, so no error carries from frame to frame. */

static void scale_rows(ptrdiff_t n, real *alpha, real *beta, const real *log_c) {
    EACH_VECTOR(v) {
        for (ptrdiff_t i = 0; i < n; i++)
            row_store(alpha, i, v, row_load(alpha, i, v) + row_load(beta, i, v));
        vec highest = message_max(alpha, n, v), sum = v_zero();
        for (ptrdiff_t i = 0; i < n; i++)
            sum += v_exp(row_load(alpha, i, v) - highest);
        vec rest = row_load(log_c, 0, v) - v_log(sum);
        for (ptrdiff_t i = 0; i < n; i++)
            row_store(beta, i, v, row_load(beta, i, v) - highest + rest);
    }
}

static int scale_log_beta(int64_t n_frames, int n_states, const void *log_alpha, const void *log_c,
                          void *log_beta) {
    ptrdiff_t n = n_states;
    real *alpha = elmark_allocate(2 * n * PANEL_ROW_BYTES);
    if (!alpha)
        return ELMARK_NO_MEMORY;
    real *beta = alpha + n * LANES, lane_log_c[LANES];
    fpmode mode = fpmode_enter(FLUSH_DENORMALS);
    int status = ELMARK_OK;
    for (int64_t first = 0; first < n_frames && status == ELMARK_OK; first += LANES) {
        const real *alpha_rows[LANES];
        real *beta_rows[LANES];
        for (int lane = 0; lane < LANES; lane++) {
            int64_t frame = min64(first + lane, n_frames - 1);
            alpha_rows[lane] = (const real *)log_alpha + frame * n;
            beta_rows[lane] = (real *)log_beta + frame * n;
            lane_log_c[lane] = ((const real *)log_c)[frame];
        }
        interleave(alpha, alpha_rows, 0, n);
        interleave(beta, (const real *const *)beta_rows, 0, n);
        scale_rows(n, alpha, beta, lane_log_c);
        deinterleave(beta_rows, 0, beta, n);
        status = first % 1024 ? ELMARK_OK : elmark_poll();
    }
    fpmode_restore(mode);
    elmark_release(alpha);
    return status;
}
