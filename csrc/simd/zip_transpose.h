/* v_transpose by log2(WIDTH) perfect shuffles, for an instruction set that defines
 * v_zip(a, b, from): a[from], b[from], a[from + 1], b[from + 1], ... */

INLINE void v_transpose(vec rows[WIDTH]) {
    UNROLL for (int round = 0; round < __builtin_ctz(WIDTH); round++) {
        vec zipped[WIDTH];
        UNROLL for (int i = 0; i < WIDTH / 2; i++) {
            zipped[2 * i] = v_zip(rows[i], rows[i + WIDTH / 2], 0);
            zipped[2 * i + 1] = v_zip(rows[i], rows[i + WIDTH / 2], WIDTH / 2);
        }
        UNROLL for (int i = 0; i < WIDTH; i++) rows[i] = zipped[i];
    }
}
