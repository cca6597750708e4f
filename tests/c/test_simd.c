/* The vocabulary of one variant, against scalar code. */
#include "check.h"
#include "elmark.h"
#include "simd/math.h"

#define TEXT_(x) #x
#define TEXT(x) TEXT_(x)

static bool close_to(double value, double exact, double ulps) {
    return value == exact || fabs(value - exact) <= ulps * REAL_EPSILON * fabs(exact);
}

static vec v_exp(vec x) {
    v_exps(1, &x);
    return x;
}

static void test_lanes(void) {
    vec rows[WIDTH];
    for (int i = 0; i < WIDTH; i++)
        rows[i] = v_iota() + (real)(i * WIDTH);
    v_transpose(rows);
    for (int i = 0; i < WIDTH; i++) {
        for (int j = 0; j < WIDTH; j++)
            CHECK(rows[i][j] == j * WIDTH + i);
        vec spike = v_select(v_equal(v_iota(), v_set((real)i)), v_set(5), v_set(-1));
        CHECK(v_any(v_less(v_zero(), spike)) && !v_any(v_less(v_set(5), spike)));
        CHECK(v_bits(v_less(v_zero(), spike)) == 1u << i && v_add_aside(spike, spike)[i] == 10);
        CHECK(v_across_max(spike)[WIDTH - 1 - i] == 5 && v_sum(spike) == 6 - WIDTH);
        CHECK(v_abs(spike)[(i + 1) % WIDTH] == 1 && v_clamp(spike, 0, 2)[i] == 2);
    }
    real value = 7;
    real choices[CHOICES] = {(real)0.1, -INFINITY, 3, (real)-1e-30}, laid_out[CHOICES];
    int indices[2 * WIDTH];
    for (int i = 0; i < 2 * WIDTH; i++)
        indices[i] = (i + i / 3) % CHOICES;
    v_lay_out_choices(memcpy(laid_out, choices, sizeof choices));
    v_pick(laid_out, v_picks(indices, 1), rows);
    for (int i = 0; i < 2 * WIDTH; i++)
        CHECK(rows[i / WIDTH][i % WIDTH] == choices[indices[i]]);
    vec found = v_lookup(v_iota(), v_iota() + (real)WIDTH, v_integers(v_iota() * 7));
    for (int i = 0; i < WIDTH; i++)
        CHECK(found[i] == 7 * i % LOOKUP_SIZE && v_sqrt(v_iota() * v_iota())[i] == i);
    vec partial = v_load_first(&value, 1, 9);
    CHECK(partial[0] == 7 && partial[1] == 9);
}

static void test_exp(void) {
    for (real x = (real)(-(EXPONENT_BIAS - 2) * LN2); x < EXPONENT_BIAS * LN2; x += (real)0.0137)
        CHECK(close_to(v_exp(v_set(x))[0], exp(x), 3 + fabs(x)));
    CHECK(v_exp(v_zero())[0] == 1 && v_exp(v_set(-INFINITY))[0] == 0 &&
          v_exp(v_set(-1e4f))[0] == 0);
    for (real x = -1; x > -REAL_MAX / 4; x *= (real)1.7)
        CHECK(close_to(v_log_extended(v_exp_extended(v_set(x)))[0], x, 4));
    CHECK(v_log_extended(v_exp_extended(v_set(-INFINITY)))[0] == -INFINITY);
}

static void test_log(void) {
    for (real x = REAL_MIN * REAL_EPSILON * 64; x < REAL_MAX / 2; x *= (real)1.031)
        CHECK(close_to(v_log(v_set(x))[0], log(x), 3));
    CHECK(v_log(v_set(1))[0] == 0 && v_log(v_zero())[0] == -INFINITY);
}

static void test_powers_of_two(void) {
    for (int k = 1 - EXPONENT_BIAS; k < EXPONENT_BIAS; k++) {
        CHECK(v_pow2(v_set((real)k))[0] == ldexp(1, k));
        vextended parts = v_extend(v_set((real)ldexp(1.5, k)));
        CHECK(parts.mantissa[0] == 1.5 && parts.exponent[0] == k);
    }
    CHECK(v_pow2(v_set(-INFINITY))[0] == 0 && v_extend(v_zero()).exponent[0] == -INFINITY);
}

/* Kept out of main, which must run on a processor without these instructions. */
__attribute__((noinline)) static void test_all(void) {
    test_lanes();
    test_exp();
    test_log();
    test_powers_of_two();
}

int main(void) {
    if (elmark_set_backend(TEXT(ELMARK_ISA)) != ELMARK_OK)
        return SKIPPED;
    test_all();
    return finish();
}
