// Times RISC Zero's Groth16 prover over BN254, from a witness in memory to the proof, with the key resident.
//
// risc0 KEY.zkey WITNESS.wtns REPEATS

// The crate's entry point loads the key for each proof, so this uses the classes behind it.
#define SRS_READ_COEFFS
#include <ffi.cu>

// sppark's field types have other members on the device, so host code is hidden from that pass.
#ifndef __CUDA_ARCH__
#include "harness.hpp"

constexpr int WARM_UPS = 3;

std::vector<byte> read_file(const char* path) {
  std::ifstream file(path, std::ios::binary | std::ios::ate);
  require(file.good(), fmt("cannot open %s", path));
  std::vector<byte> data(file.tellg());
  file.seekg(0).read(reinterpret_cast<char*>(data.data()), data.size());
  return data;
}

// The coordinates of A, C and B, each little-endian and in Montgomery form.
std::string to_hex(const groth16_proof& proof) {
  static_assert(sizeof proof == 8 * sizeof(fp_t));
  std::string text;
  for (size_t i = 0; i < sizeof proof; i++) text += fmt("%02x", reinterpret_cast<const byte*>(&proof)[i]);
  return text;
}

void time_proofs(const std::vector<byte>& zkey, const std::vector<byte>& wtns, int repeats) {
  open_gpu();
  const SRS key(0, zkey.data(), zkey.size());
  groth16_prover prover(key);
  // The values are the last section of a .wtns file.
  std::vector<fr_t> witness(key.get_num_vars());
  const size_t size = witness.size() * sizeof(fr_t);
  require(size < wtns.size(), "the witness is too short for the key");
  memcpy(witness.data(), wtns.data() + wtns.size() - size, size);
  wait_for_gpu();

  std::vector<groth16_proof> proofs;
  const auto call = [&] { proofs.push_back(prover.prove(witness.data())); };
  measure(WARM_UPS, call);
  proofs.clear();
  const auto times = measure(repeats, call);
  wait_for_gpu();
  std::string list;
  for (const auto& proof : proofs) list += (list.empty() ? "\"" : ",\"") + to_hex(proof) + "\"";
  report("risc0-groth16-sys", RISC0_VERSION, "proof", R"("proofs":[)" + list + "]", times);
}

int main(int count, char** arguments) {
  run([&] {
    require(count == 4 && atoi(arguments[3]) > 0, "usage: risc0 KEY.zkey WITNESS.wtns REPEATS");
    time_proofs(read_file(arguments[1]), read_file(arguments[2]), atoi(arguments[3]));
  });
}
#endif
