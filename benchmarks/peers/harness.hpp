// What the programs share. It follows the peer's headers, which define fr_t and CUDA_OK.
#pragma once

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

inline void require(bool condition, const std::string& complaint) {
  if (!condition) throw std::runtime_error(complaint);
}

template <class Error>
void require_success(const Error& error) {
  require(error.code == 0, error.message ? error.message : "error " + std::to_string(error.code));
}

// 254 bits, which is always below the modulus.
inline fr_t random_scalar(std::mt19937_64& random) {
  const vec256 limbs = {random(), random(), random(), random() >> 2};
  return fr_mont(limbs);
}

// The peers allocate from CUDA's pool, which by default gives its memory back at every synchronisation.
// Keeping it spares them the cost of mapping it again in each call.
inline const gpu_t& open_gpu() {
  const gpu_t& gpu = select_gpu(0);
  cudaMemPool_t pool;
  uint64_t everything = UINT64_MAX;
  CUDA_OK(cudaDeviceGetDefaultMemPool(&pool, gpu.cid()));
  CUDA_OK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &everything));
  return gpu;
}

inline void wait_for_gpu() {
  CUDA_OK(cudaGetLastError());
  CUDA_OK(cudaDeviceSynchronize());
}

template <class Call>
double seconds(Call call) {
  const auto start = std::chrono::steady_clock::now();
  call();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

template <class Call>
std::vector<double> measure(int repeats, Call call) {
  std::vector<double> times;
  while (repeats--) times.push_back(seconds(call));
  return times;
}

// Prints one line of JSON. `fields` is its middle, already spelled.
inline void report(const char* peer, const char* version, const char* what, const std::string& fields,
                   const std::vector<double>& times) {
  printf(R"({"peer":"%s","version":"%s","what":"%s",%s,"seconds":[)", peer, version, what, fields.c_str());
  for (size_t i = 0; i < times.size(); i++) printf("%s%.7f", i ? "," : "", times[i]);
  puts("]}");
  fflush(stdout);
}

inline const char* spell(bool truth) { return truth ? "true" : "false"; }

// Leaves without the peers' static destructors, which would call CUDA while it shuts down.
template <class Program>
[[noreturn]] void run(Program program) {
  try {
    program();
    std::_Exit(0);
  } catch (const std::exception& error) {
    fprintf(stderr, "%s\n", error.what());
    std::_Exit(1);
  }
}
