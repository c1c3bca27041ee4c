/* Int8 kernels on NCHW tensors. Sums are int32, and are rescaled in float for brevity. */
#include <math.h>
#include <stdint.h>
#include <string.h>

typedef struct { float scale; int zero; } Quant; /* real = scale * (code - zero) */
typedef struct { const int8_t *weights; const int32_t *bias; const float *steps; } Layer;
typedef struct {
  int batch, in_c, in_h, in_w, out_c, out_h, out_w;
  int kernel_h, kernel_w, stride_h, stride_w, dilation_h, dilation_w, pad_h, pad_w;
} Window;

#define FOR(i, count) for (int i = 0; i < (count); i++)

static inline float to_real(int8_t code, Quant quant) { return quant.scale * (code - quant.zero); }

static inline int8_t to_code(float real, Quant quant) {
  return (int8_t)fminf(127, fmaxf(-128, rintf(real / quant.scale) + quant.zero));
}

/* Where a tap of the window at (row, column) lies in one channel of the input, or -1 in the padding. */
static inline int tap(Window w, int row, int column, int index) {
  int y = row * w.stride_h - w.pad_h + index / w.kernel_w * w.dilation_h;
  int x = column * w.stride_w - w.pad_w + index % w.kernel_w * w.dilation_w;
  return y < 0 || y >= w.in_h || x < 0 || x >= w.in_w ? -1 : y * w.in_w + x;
}

static inline void quantize(const float *x, int8_t *y, Quant qy, int size) {
  FOR(i, size) y[i] = to_code(x[i], qy);
}

static inline void dequantize(const int8_t *x, Quant qx, float *y, int size) {
  FOR(i, size) y[i] = to_real(x[i], qx);
}

static inline void requantize(const int8_t *x, Quant qx, int8_t *y, Quant qy, int size) {
  FOR(i, size) y[i] = to_code(to_real(x[i], qx), qy);
}

static inline void relu(const int8_t *x, Quant qx, int8_t *y, Quant qy, int size) {
  FOR(i, size) y[i] = x[i] > qx.zero ? x[i] : qy.zero;
}

static inline void look_up(const int8_t *x, int8_t *y, const int8_t table[256], int size) {
  FOR(i, size) y[i] = table[x[i] - INT8_MIN];
}

static inline void add(const int8_t *a, Quant qa, const int8_t *b, Quant qb, int8_t *y, Quant qy, int size) {
  FOR(i, size) y[i] = to_code(to_real(a[i], qa) + to_real(b[i], qb), qy);
}

static inline void max_pool(const int8_t *x, Quant qx, int8_t *y, Quant qy, Window w) {
  (void)qx, (void)qy; /* the row says that they are the same */
  FOR(plane, w.batch * w.in_c) FOR(row, w.out_h) FOR(column, w.out_w) {
    const int8_t *channel = x + plane * w.in_h * w.in_w;
    int8_t best = INT8_MIN;
    FOR(k, w.kernel_h * w.kernel_w) {
      int at = tap(w, row, column, k);
      if (at >= 0 && channel[at] > best) best = channel[at];
    }
    *y++ = best;
  }
}

static inline void conv(const int8_t *x, Quant qx, int8_t *y, Quant qy, Layer layer, Window w, int groups) {
  int depth = w.in_c / groups, taps = w.kernel_h * w.kernel_w, area = w.in_h * w.in_w;
  FOR(image, w.batch) FOR(filter, w.out_c) FOR(row, w.out_h) FOR(column, w.out_w) {
    const int8_t *group = x + (image * w.in_c + filter / (w.out_c / groups) * depth) * area;
    int32_t sum = layer.bias ? layer.bias[filter] : 0;
    FOR(k, taps) {
      int at = tap(w, row, column, k);
      if (at < 0) continue;
      FOR(c, depth) sum += (group[c * area + at] - qx.zero) * layer.weights[(filter * depth + c) * taps + k];
    }
    *y++ = to_code(sum * layer.steps[filter], qy);
  }
}

static inline void linear(const int8_t *x, Quant qx, int8_t *y, Quant qy, Layer layer, int rows, int depth, int width) {
  FOR(row, rows) FOR(unit, width) {
    int32_t sum = layer.bias ? layer.bias[unit] : 0;
    FOR(i, depth) sum += (x[row * depth + i] - qx.zero) * layer.weights[unit * depth + i];
    *y++ = to_code(sum * layer.steps[unit], qy);
  }
}
