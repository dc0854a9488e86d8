// Times sppark's G1 MSM and NTT over BLS12-381, with the data resident. Exits with 1 on a wrong result.
//
// sppark LOG_SIZE...

#include <algorithm>
#include <ff/bls12-381.hpp>
#include <ec/jacobian_t.hpp>
#include <ec/xyzz_t.hpp>

// sppark's MSM instantiates its kernels for these names.
using point_t = jacobian_t<fp_t>;
using bucket_t = xyzz_t<fp_t>;
using affine_t = bucket_t::affine_t;
using scalar_t = fr_t;

#include <msm/pippenger.cuh>
#include <msm/pippenger.hpp>
#include <ntt/ntt.cuh>

// The inputs form a grid: a point is the sum of its row's and its column's, and a scalar is the product.
// Two short tables thus give 2^27 distinct terms, and the MSM has a closed form.
constexpr int SIDE_BITS = 14, BLOCK = 256;
constexpr size_t SIDE = size_t{1} << SIDE_BITS;

struct Point {
  fp_t x, y;
};

// By Fermat. Subtracting 2 from the modulus borrows nothing from its second word.
__device__ fp_t invert(const fp_t& value) {
  fp_t power = value;
#pragma unroll 1
  for (int bit = fp_t::nbits - 2; bit >= 0; bit--) {
    const uint32_t word = device::BLS12_381_P[bit / 32] - (bit < 32 ? 2 : 0);
    power = power * power;
    if (word >> bit % 32 & 1) power = power * value;
  }
  return power;
}

__global__ __launch_bounds__(BLOCK) void add_points(Point* out, const Point* rows, const Point* columns) {
  const size_t i = size_t{blockIdx.x} * BLOCK + threadIdx.x;
  const Point p = rows[i / SIDE], q = columns[i % SIDE];
  const fp_t slope = (q.y - p.y) * invert(q.x - p.x);
  const fp_t x = slope * slope - p.x - q.x;
  out[i].x = x;
  out[i].y = slope * (p.x - x) - p.y;
}

// The products leave Montgomery form here, so that the MSM has no conversion to make.
__global__ __launch_bounds__(BLOCK) void multiply_scalars(fr_t* out, const fr_t* rows, const fr_t* columns) {
  const size_t i = size_t{blockIdx.x} * BLOCK + threadIdx.x;
  const fr_t row = rows[i / SIDE], column = columns[i % SIDE];
  fr_t product = row * column;
  product.from();
  out[i] = product;
}

// sppark's field types have other members on the device, so host code is hidden from that pass.
#ifndef __CUDA_ARCH__
#include "harness.hpp"

constexpr int MOST_BITS = 27;

extern "C" const affine_t* blst_p1_affine_generator();

point_t times_generator(const fr_t& scalar) {
  fr_t::pow_t bytes;
  scalar.to_scalar(bytes);
  point_t product;
  mult(product, *blst_p1_affine_generator(), bytes, fr_t::nbits);
  return product;
}

// The rows or the columns. Each point is its logarithm times the generator.
struct Side {
  std::vector<fr_t> scalars, logarithms;
  std::vector<affine_t> points;

  explicit Side(uint64_t seed) {
    std::mt19937_64 random(seed);
    fr_t logarithm = random_scalar(random);
    point_t point = times_generator(logarithm);
    for (size_t i = 0; i < SIDE; i++) {
      scalars.push_back(random_scalar(random));
      logarithms.push_back(logarithm);
      points.push_back(point);
      logarithm = logarithm + logarithm;
      point.dbl();
    }
  }

  fr_t sum(size_t count) const {
    fr_t total = fr_mont(0);
    for (size_t i = 0; i < count; i++) total += scalars[i];
    return total;
  }

  fr_t weighted_sum(size_t count) const {
    fr_t total = fr_mont(0);
    for (size_t i = 0; i < count; i++) total += scalars[i] * logarithms[i];
    return total;
  }
};

struct Grid {
  Side rows{1}, columns{2};

  fr_t sum(size_t size) const { return rows.sum(size / SIDE) * columns.sum(SIDE); }

  point_t msm(size_t size) const {
    return times_generator(rows.weighted_sum(size / SIDE) * columns.sum(SIDE) +
                           rows.sum(size / SIDE) * columns.weighted_sum(SIDE));
  }
};

template <class Cell, class Entry>
void fill(void (*kernel)(Cell*, const Cell*, const Cell*), void* out, size_t size,
          const std::vector<Entry>& rows, const std::vector<Entry>& columns) {
  static_assert(sizeof(Cell) == sizeof(Entry));
  const dev_ptr_t<Cell> sides(2 * SIDE);
  CUDA_OK(cudaMemcpy(sides.data(), rows.data(), SIDE * sizeof(Cell), cudaMemcpyHostToDevice));
  CUDA_OK(cudaMemcpy(sides.data() + SIDE, columns.data(), SIDE * sizeof(Cell), cudaMemcpyHostToDevice));
  kernel<<<size / BLOCK, BLOCK>>>(static_cast<Cell*>(out), sides.data(), sides.data() + SIDE);
  wait_for_gpu();
}

void report(const char* what, int bits, bool correct, const std::vector<double>& times) {
  report("sppark", SPPARK_VERSION, what, fmt(R"("bits":%d,"correct":%s)", bits, spell(correct)), times);
}

// It is by the type dev_ptr_t that sppark knows the data to be resident.
bool time_msm(const Grid& grid, const dev_ptr_t<affine_t>& points, const dev_ptr_t<fr_t>& scalars, int bits) {
  const size_t size = size_t{1} << bits;
  msm_t<bucket_t, point_t, affine_t, fr_t> msm(nullptr, size);
  point_t result;
  const auto call = [&] {
    require_success(msm.invoke(result, points, size, scalars, /*mont=*/false));
    wait_for_gpu();
  };
  call();
  const auto times = measure(3, call);
  const bool correct = !result.is_inf() && result == grid.msm(size);
  report("msm", bits, correct, times);
  return correct;
}

bool time_ntt(const gpu_t& gpu, const Grid& grid, fr_t* values, int bits) {
  const auto call = [&] {
    NTT::Base_dev_ptr(gpu[0], values, bits, NTT::InputOutputOrder::NR, NTT::Direction::forward,
                      NTT::Type::standard);
    CUDA_OK(cudaGetLastError());
    gpu[0].sync();
  };
  call();
  // The first output is the sum of the inputs, which were not in Montgomery form.
  fr_t first;
  CUDA_OK(cudaMemcpy(&first, values, sizeof first, cudaMemcpyDeviceToHost));
  const bool correct = first.to() == grid.sum(size_t{1} << bits);
  report("ntt", bits, correct, measure(9, call));
  return correct;
}

void time_all(const std::vector<int>& log_sizes) {
  const gpu_t& gpu = open_gpu();
  const Grid grid;
  const size_t most = size_t{1} << *std::max_element(log_sizes.begin(), log_sizes.end());
  const dev_ptr_t<affine_t> points(most);
  const dev_ptr_t<fr_t> scalars(most);
  fill(add_points, points.data(), most, grid.rows.points, grid.columns.points);
  bool correct = true;
  for (int bits : log_sizes) {
    // Anew for each size, because the NTT overwrites them.
    fill(multiply_scalars, scalars.data(), size_t{1} << bits, grid.rows.scalars, grid.columns.scalars);
    correct &= time_msm(grid, points, scalars, bits);
    correct &= time_ntt(gpu, grid, scalars.data(), bits);
  }
  require(correct, "a result is wrong");
}

int main(int count, char** arguments) {
  run([&] {
    const auto usage = fmt("usage: sppark LOG_SIZE..., each from %d to %d", SIDE_BITS, MOST_BITS);
    std::vector<int> log_sizes;
    for (int i = 1; i < count; i++) log_sizes.push_back(atoi(arguments[i]));
    require(!log_sizes.empty(), usage);
    for (int bits : log_sizes) require(SIDE_BITS <= bits && bits <= MOST_BITS, usage);
    time_all(log_sizes);
  });
}
#endif
