#include "hmm/emissions/exponential.h"

/* Taylor's series in the square of an angle, good to 2e-17 up to pi / 2. */
static const real COSINE_SERIES[] = {4.110317623312165e-19,
                                     -1.5619206968586225e-16,
                                     4.779477332387385e-14,
                                     -1.1470745597729725e-11,
                                     2.08767569878681e-09,
                                     -2.755731922398589e-07,
                                     2.48015873015873e-05,
                                     -0.001388888888888889,
                                     0.041666666666666664,
                                     -0.5,
                                     1.0};
static const real SINE_SERIES[] = {1.9572941063391263e-20,
                                   -8.22063524662433e-18,
                                   2.8114572543455206e-15,
                                   -7.647163731819816e-13,
                                   1.6059043836821613e-10,
                                   -2.505210838544172e-08,
                                   2.7557319223985893e-06,
                                   -0.0001984126984126984,
                                   0.008333333333333333,
                                   -0.16666666666666666,
                                   1.0};
enum { SERIES_TERMS = sizeof SINE_SERIES / sizeof(real) };

/* Pi in two parts; the first is short enough that its small multiples are exact. */
#define PI_HIGH 0x1.921fb544p1
#define PI_LOW 0x1.0b4611a626331p-33

INLINE void terms_of(vec x, vec *terms) {
    vec rounded = v_fma(x, v_set(M_1_PI), v_set(0x1.8p52)), half_turns = rounded - 0x1.8p52;
    vec rest = v_fma(half_turns, v_set(-PI_LOW), v_fma(half_turns, v_set(-PI_HIGH), x));
    vbits sign = (vbits)rounded << 63; /* set after an odd number of half turns */
    vec square = rest * rest;
    terms[0] = v_set(1);
    terms[1] = (vec)((vbits)v_polynomial(square, COSINE_SERIES, SERIES_TERMS) ^ sign);
    terms[2] = (vec)((vbits)(rest * v_polynomial(square, SINE_SERIES, SERIES_TERMS)) ^ sign);
}

/* kappa - log(2 pi I0(kappa)), by Bessel's power series or by the asymptotic one. */
static double log_peak(double kappa) {
    bool is_small = kappa < 25;
    double sum = 1, term = 1;
    for (double k = 1; term > 1e-17 * sum; k++) {
        term *= is_small ? kappa * kappa / (4 * k * k) : (k - 0.5) * (k - 0.5) / (2 * k) / kappa;
        sum += term;
    }
    return (is_small ? kappa - HALF_LOG_TWO_PI : log(kappa) / 2) - HALF_LOG_TWO_PI - log(sum);
}

static double natural(const double *parameters, double *eta) {
    double mean = parameters[0], kappa = parameters[1];
    eta[0] = log_peak(kappa) - kappa;
    eta[1] = kappa * cos(mean);
    eta[2] = kappa * sin(mean);
    return kappa;
}

static double log_density(const double *parameters, double x) {
    double half_chord = sin((x - parameters[0]) / 2), kappa = parameters[1];
    return log_peak(kappa) - 2 * kappa * half_chord * half_chord;
}

/* Two turns hold every convention for radians, and hardly any column of degrees. */
static const exponential_family von_mises = {
    {2,
     3,
     {{"mean", FINITE}, {"concentration", NOT_NEGATIVE}},
     -4 * M_PI,
     4 * M_PI,
     .reason = "but angles are in radians, and within two turns of 0"},
    natural,
    log_density};

EXPONENTIAL_KERNELS(elmark_von_mises_kernels, von_mises, terms_of)
