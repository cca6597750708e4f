/* The forward pass over one tile, in whichever numbers it needs, and its outputs. */

static void normalise_panel(panel p, ptrdiff_t rows, int steps) {
    for (int s = 0; s < steps; s++) {
        EACH_HALF(at) {
            real *step = panel_row(p, s, 0) + at;
            vec total = v_zero();
            for (ptrdiff_t i = 0; i < rows; i++)
                total += v_load(step + i * PANEL_LANES);
            vec factor = 1 / total;
            for (ptrdiff_t i = 0; i < rows; i++)
                v_store(step + i * PANEL_LANES, v_load(step + i * PANEL_LANES) * factor);
        }
    }
}

static void write_forward_outputs(walker *w, const tile *t) {
    const job *work = w->job;
    if (work->filtered) {
        panel filtered = by_emitter(w, to_panel(w, t, t->filtered, 0));
        normalise_panel(filtered, w->chain->n_emitters, w->block.steps);
        write_frames(w, filtered, w->chain->n_emitters, work->filtered);
    }
    real *logs = work->log_filtered ? work->log_filtered : work->log_predicted;
    if (logs)
        write_frames(w, to_panel(w, t, work->maximise ? t->filtered : w->results, 0), w->n, logs);
    for (int lane = 0, from, to; work->log_c && lane < LANES; lane++) {
        owned_steps(w, t, lane, &from, &to);
        for (int s = from; s < to; s++)
            ((real *)work->log_c)[w->origin[lane] + t->first + s] = w->log_c[s * LANES + lane];
    }
}

static int sweep(walker *w, tile *t) {
    if (w->ring == MAX_PLUS) {
        if (!load_likelihoods(w, t, LOGARITHMS))
            return ELMARK_INVALID;
        sweep_max(w, t);
        return ELMARK_OK;
    }
    if (!w->ledger.wide && !w->job->always_wide) {
        if (!load_likelihoods(w, t, PROBABILITIES))
            return ELMARK_INVALID;
        ledger before = w->ledger;
        if (sweep_scaled(w, t))
            return ELMARK_OK;
        w->ledger = before;
        memset(w->recent_log_scale, 0, sizeof w->recent_log_scale);
    }
    if (!w->ledger.wide)
        widen(w, w->message, (any_message){w->message, w->message_exponents});
    w->ledger.wide = true;
    if (!make_wide(w, t))
        return ELMARK_NO_MEMORY;
    if (!load_likelihoods(w, t, LOGARITHMS))
        return ELMARK_INVALID;
    sweep_wide(w, t);
    return w->failure;
}

static int forward_tile(walker *w, tile *t) {
    TRY(elmark_poll());
    enter_tile(w, t);
    TRY(sweep(w, t));
    for (int lane = 0; lane < LANES; lane++)
        set_log_scale(w, lane, w->ledger.log_scale[lane] + w->recent_log_scale[lane]);
    if (owns_any(w))
        write_forward_outputs(w, t);
    return ELMARK_OK;
}
