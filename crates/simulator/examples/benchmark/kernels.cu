// The benchmark's kernels. The macros let the same text be CUDA and OpenCL C.
#ifdef __OPENCL_VERSION__
#define KERNEL __kernel void
#define GLOBAL __global
#define SHARED __local
#define SYNC() barrier(CLK_LOCAL_MEM_FENCE)
#define TX ((int)get_local_id(0))
#define TY ((int)get_local_id(1))
#define BX ((int)get_group_id(0))
#define BY ((int)get_group_id(1))
#define GRID ((int)get_num_groups(0))
#define atomicAdd atomic_add
#define rsqrtf rsqrt
#define sqrtf sqrt
#define expf exp
#else
#define KERNEL extern "C" __global__ void
#define GLOBAL
#define SHARED __shared__
#define SYNC() __syncthreads()
#define TX threadIdx.x
#define TY threadIdx.y
#define BX blockIdx.x
#define BY blockIdx.y
#define GRID gridDim.x
#endif

#define ARGUMENTS GLOBAL const float* a, GLOBAL const float* b, GLOBAL float* out, int n

KERNEL saxpy(ARGUMENTS) {
  for (int i = BX * 256 + TX; i < n; i += GRID * 256) out[i] = 2.0f * a[i] + out[i];
}

KERNEL transpose(ARGUMENTS) {
  SHARED float tile[16][17];
  tile[TY][TX] = a[(BY * 16 + TY) * n + BX * 16 + TX];
  SYNC();
  out[(BX * 16 + TY) * n + BY * 16 + TX] = tile[TX][TY];
}

KERNEL stencil(ARGUMENTS) {
  int row = BY * 16 + TY, column = BX * 16 + TX, i = row * n + column;
  if (row > 0 && row < n - 1 && column > 0 && column < n - 1)
    out[i] = 0.2f * (a[i] + a[i - 1] + a[i + 1] + a[i - n] + a[i + n]);
}

KERNEL scan(ARGUMENTS) {
  SHARED float sums[256];
  int t = TX, i = BX * 256 + t;
  sums[t] = a[i];
  SYNC();
  for (int step = 1; step < 256; step *= 2) {
    float before = t >= step ? sums[t - step] : 0;
    SYNC();
    sums[t] += before;
    SYNC();
  }
  out[i] = sums[t];
}

KERNEL naive_product(ARGUMENTS) {
  int row = BY * 16 + TY, column = BX * 16 + TX;
  float sum = 0;
  for (int k = 0; k < n; ++k) sum += a[row * n + k] * b[k * n + column];
  out[row * n + column] = sum;
}

KERNEL nbody(ARGUMENTS) {
  int i = BX * 256 + TX;
  float x = a[3 * i], y = a[3 * i + 1], z = a[3 * i + 2], fx = 0, fy = 0, fz = 0;
  for (int j = 0; j < n; ++j) {
    float dx = a[3 * j] - x, dy = a[3 * j + 1] - y, dz = a[3 * j + 2] - z;
    float inverse = rsqrtf(dx * dx + dy * dy + dz * dz + 0.5f), pull = inverse * inverse * inverse;
    fx += dx * pull, fy += dy * pull, fz += dz * pull;
  }
  out[3 * i] = fx, out[3 * i + 1] = fy, out[3 * i + 2] = fz;
}

// Follows a ray from each pixel as it is mirrored by 32 spheres.
KERNEL rays(ARGUMENTS) {
  int row = BY * 16 + TY, column = BX * 16 + TX;
  float x = 128, y = 128, z = -200, dx = column - n / 2, dy = row - n / 2, dz = n, light = 0, share = 1;
  float scale = rsqrtf(dx * dx + dy * dy + dz * dz);
  dx *= scale, dy *= scale, dz *= scale;
  for (int bounce = 0; bounce < 4; ++bounce) {
    float nearest = 1e9f;
    int hit = -1;
    for (int s = 0; s < 32; ++s) {
      float ox = a[3 * s] - x, oy = a[3 * s + 1] - y, oz = a[3 * s + 2] - z;
      float along = ox * dx + oy * dy + oz * dz, inside = 900 - (ox * ox + oy * oy + oz * oz - along * along);
      if (inside > 0) {
        float t = along - sqrtf(inside);
        if (t > 0.1f && t < nearest) nearest = t, hit = s;
      }
    }
    if (hit < 0) break;
    x += nearest * dx, y += nearest * dy, z += nearest * dz;
    float nx = (x - a[3 * hit]) / 30, ny = (y - a[3 * hit + 1]) / 30, nz = (z - a[3 * hit + 2]) / 30;
    float facing = nx * dx + ny * dy + nz * dz;
    light -= share * facing, share *= 0.5f;
    dx -= 2 * facing * nx, dy -= 2 * facing * ny, dz -= 2 * facing * nz;
  }
  out[row * n + column] = light;
}

KERNEL gelu(ARGUMENTS) {
  int i = BX * 256 + TX;
  float x = a[i] / 64 - 2;
  out[i] = x / (1 + expf(-1.702f * x));
}

KERNEL tiled_product(ARGUMENTS) {
  SHARED float left[16][16], right[16][16];
  int row = BY * 16 + TY, column = BX * 16 + TX;
  float sum = 0;
  for (int tile = 0; tile < n; tile += 16) {
    left[TY][TX] = a[row * n + tile + TX];
    right[TY][TX] = b[(tile + TY) * n + column];
    SYNC();
    for (int k = 0; k < 16; ++k) sum += left[TY][k] * right[k][TX];
    SYNC();
  }
  out[row * n + column] = sum;
}

KERNEL reduce(ARGUMENTS) {
  SHARED float partial[256];
  int i = BX * 256 + TX;
  partial[TX] = i < n ? a[i] : 0;
  SYNC();
  for (int stride = 128; stride > 0; stride /= 2) {
    if (TX < stride) partial[TX] += partial[TX + stride];
    SYNC();
  }
  if (TX == 0) out[BX] = partial[0];
}

KERNEL histogram(GLOBAL const float* a, GLOBAL const float* b, GLOBAL int* out, int n) {
  int i = BX * 256 + TX;
  if (i < n) atomicAdd(&out[(int)a[i]], 1);
}

KERNEL mandelbrot(ARGUMENTS) {
  int row = BY * 16 + TY, column = BX * 16 + TX, steps = 0;
  float cx = 3.0f * column / n - 2.0f, cy = 3.0f * row / n - 1.5f, x = 0, y = 0;
  while (steps < 256 && x * x + y * y <= 4.0f) {
    float next = x * x - y * y + cx;
    y = 2.0f * x * y + cy;
    x = next;
    ++steps;
  }
  out[row * n + column] = steps;
}
