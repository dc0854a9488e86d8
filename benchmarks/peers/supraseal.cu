// Times supraseal-c2 on one partition's witness, synthesis not included.
//
// supraseal PARAMS_FILE WITNESS_FOLDER
//
// Wires are numbered from the constant one, inputs first. All files are little-endian, bits included,
// and bits may be padded to a whole word:
//   shape.txt          rows, inputs and wires, as three integers
//   bits.bin           a bit for each wire: its value, or zero if it is full-width
//   wide_places.bin    the numbers of the full-width wires, 4 bytes each
//   numbers.bin        their values, 32 bytes each, not in Montgomery form
//   in_a.bin in_b.bin  a bit for each wire: whether the query has a point for it
//
// The evaluations of A, B and C are random. That costs the prover the same, but the proof cannot verify.

#include <fstream>
#include <future>

// Included rather than linked, because its C interface cannot say when the key has loaded.
#include <groth16_cuda.cu>

// sppark's field types have other members on the device, so host code is hidden from that pass.
#ifndef __CUDA_ARCH__
#include "harness.hpp"

constexpr size_t CHUNK = 1 << 16, SECTOR_PARTITIONS = 10;

template <class Item>
std::vector<Item> read_items(const std::string& path) {
  std::ifstream file(path, std::ios::binary | std::ios::ate);
  require(file.good(), "cannot open " + path);
  std::vector<Item> items(file.tellg() / sizeof(Item));
  file.seekg(0).read(reinterpret_cast<char*>(items.data()), items.size() * sizeof(Item));
  require(file.good() && file.peek() == EOF, "cannot read whole items from " + path);
  return items;
}

struct Bits {
  std::vector<uint8_t> bytes;

  Bits() = default;
  Bits(const std::string& path, size_t count) : bytes(read_items<uint8_t>(path)) {
    require(bytes.size() * 8 >= count && bytes.size() * 8 < count + 64,
            path + " is not one bit for each wire");
  }

  bool operator[](size_t i) const { return bytes[i / 8] >> i % 8 & 1; }
};

struct Witness {
  size_t rows, inputs, wires;
  Bits bits, in_a, in_b;
  std::vector<uint32_t> places;
  std::vector<fr_t> numbers;

  explicit Witness(const std::string& folder) {
    std::ifstream shape(folder + "/shape.txt");
    require(shape >> rows >> inputs >> wires && rows > 0 && inputs < wires,
            "cannot read rows, inputs and wires from " + folder + "/shape.txt");
    bits = Bits(folder + "/bits.bin", wires);
    in_a = Bits(folder + "/in_a.bin", wires);
    in_b = Bits(folder + "/in_b.bin", wires);
    places = read_items<uint32_t>(folder + "/wide_places.bin");
    numbers = read_items<fr_t>(folder + "/numbers.bin");
    require(places.size() == numbers.size(), "wide_places.bin and numbers.bin differ in length");
    require(std::all_of(places.begin(), places.end(), [&](size_t place) { return place < wires; }),
            "wide_places.bin names a wire that does not exist");
  }
};

// Which of a range of wires a query has points for, in the 64-bit words that the prover reads.
struct Density {
  std::vector<uint64_t> words;
  size_t length, count = 0;

  Density(const Bits& bits, size_t start, size_t end) : words((end - start + 63) / 64), length(end - start) {
    groth16_pool.par_map(words.size(), CHUNK, [&](size_t word) {
      for (size_t i = word * 64; i < std::min(word * 64 + 64, length); i++)
        words[word] |= uint64_t{bits[start + i]} << i % 64;
    });
    for (uint64_t word : words) count += __builtin_popcountll(word);
  }
};

// Only the CPU reads the wires, twice in each call, so they get huge pages and no pinning.
const fr_t* expand_wires(const Witness& witness) {
  const size_t size = witness.wires * sizeof(fr_t);
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(memory != MAP_FAILED, "no memory for the wires");
  madvise(memory, size, MADV_HUGEPAGE);
  fr_t* wires = static_cast<fr_t*>(memory);
  const fr_t values[] = {fr_mont(0), fr_mont(1)};
  groth16_pool.par_map(witness.wires, CHUNK, [&](size_t i) { wires[i] = values[witness.bits[i]]; });
  for (size_t i = 0; i < witness.places.size(); i++) (wires[witness.places[i]] = witness.numbers[i]).to();
  return wires;
}

// Pinned, which bellperson's vectors are not, so that they upload at full speed.
const fr_t* random_evaluations(size_t rows, uint64_t seed) {
  fr_t* values;
  CUDA_OK(cudaHostAlloc(&values, rows * sizeof(fr_t), cudaHostAllocPortable));
  groth16_pool.par_map((rows + CHUNK - 1) / CHUNK, [&](size_t chunk) {
    std::mt19937_64 random(seed << 32 | chunk);
    for (size_t i = chunk * CHUNK; i < std::min(chunk * CHUNK + CHUNK, rows); i++)
      values[i] = random_scalar(random);
  });
  return values;
}

// The prover only reads this, so every call shares it. The vectors live as long as the process.
struct Partition {
  Density a_auxiliaries, b_inputs, b_auxiliaries;
  Assignment<fr_t> assignment;

  explicit Partition(const Witness& witness)
      : a_auxiliaries(witness.in_a, witness.inputs, witness.wires),
        b_inputs(witness.in_b, 0, witness.inputs),
        b_auxiliaries(witness.in_b, witness.inputs, witness.wires) {
    const fr_t* wires = expand_wires(witness);
    assignment = {.a_aux_density = a_auxiliaries.words.data(),
                  .a_aux_bit_len = a_auxiliaries.length,
                  .a_aux_popcount = a_auxiliaries.count,
                  .b_inp_density = b_inputs.words.data(),
                  .b_inp_bit_len = b_inputs.length,
                  .b_inp_popcount = b_inputs.count,
                  .b_aux_density = b_auxiliaries.words.data(),
                  .b_aux_bit_len = b_auxiliaries.length,
                  .b_aux_popcount = b_auxiliaries.count,
                  .a = random_evaluations(witness.rows, 1),
                  .b = random_evaluations(witness.rows, 2),
                  .c = random_evaluations(witness.rows, 3),
                  .abc_size = witness.rows,
                  .inp_assignment_data = wires,
                  .inp_assignment_size = witness.inputs,
                  .aux_assignment_data = wires + witness.inputs,
                  .aux_assignment_size = witness.wires - witness.inputs};
  }
};

void require_fit(const SRS& key, const Assignment<fr_t>& assignment) {
  const auto compare = [](const char* query, size_t points, size_t wires) {
    require(points == wires, fmt("the %s query has %zu points for %zu wires", query, points, wires));
  };
  compare("l", key.get_l_slice().size(), assignment.aux_assignment_size);
  compare("a", key.get_a_slice().size(), assignment.inp_assignment_size + assignment.a_aux_popcount);
  compare("b", key.get_b_g1_slice().size(), assignment.b_inp_popcount + assignment.b_aux_popcount);
  require(assignment.abc_size <= key.get_h_slice().size() + 1, "the key's domain is too small for the rows");
}

// One call of the prover. The blinding is fixed, so that proofs can be compared.
groth16_proof prove(SRS& key, const Assignment<fr_t>& assignment, size_t partitions = 1) {
  std::mt19937_64 random(4);
  const std::vector<fr_t> r(partitions, random_scalar(random)), s(partitions, random_scalar(random));
  const std::vector<Assignment<fr_t>> assignments(partitions, assignment);
  std::vector<groth16_proof> proofs(partitions);
  require_success(
      generate_groth16_proofs_c(assignments.data(), partitions, r.data(), s.data(), proofs.data(), key));
  return proofs.back();
}

bool operator==(const groth16_proof& left, const groth16_proof& right) {
  return memcmp(&left, &right, sizeof left) == 0;
}

// The peak since the last call. While the key loads, it counts the mapped file too.
double take_peak_gib() {
  std::ifstream status("/proc/self/status");
  double kib = 0;
  for (std::string word; status >> word;)
    if (word == "VmHWM:") status >> kib;
  std::ofstream("/proc/self/clear_refs") << "5";
  return kib / (1 << 20);
}

void report(const char* what, const std::string& fields, const std::vector<double>& times) {
  report("supraseal-c2", SUPRASEAL_VERSION, what,
         fmt(R"("sppark":"%s",%s,"peak_rss_gib":%.2f)", SPPARK_VERSION, fields.c_str(), take_peak_gib()),
         times);
}

// The times are for one partition.
void report_proofs(const char* what, size_t partitions, bool consistent, const std::vector<double>& times) {
  wait_for_gpu();
  report(what,
         fmt(R"("partitions":%zu,"evaluations":"random","verified":false,"consistent":%s)", partitions,
             spell(consistent)),
         times);
}

// The prover drops the errors of its MSMs, and one that failed would look fast. So the warm-up has other
// evaluations, which must change the proof's C alone, and all later proofs must be equal.
void time_proofs(SRS& key, const Assignment<fr_t>& assignment) {
  Assignment<fr_t> swapped = assignment;
  std::swap(swapped.a, swapped.c);
  const groth16_proof warm_up = prove(key, swapped);

  std::vector<groth16_proof> proofs;
  const auto times = measure(3, [&] { proofs.push_back(prove(key, assignment)); });
  const groth16_proof first = proofs[0];
  bool consistent = first == groth16_proof{warm_up.a, warm_up.b, first.c} && !(first == warm_up) &&
                    first == proofs[1] && first == proofs[2];
  report_proofs("one_call", 1, consistent, times);

  const auto work = [&] {
    return (prove(key, assignment) == first) + (prove(key, assignment) == first) == 2;
  };
  const double overlapped = seconds([&] {
    auto other = std::async(std::launch::async, work);
    consistent &= work();
    consistent &= other.get();
  });
  report_proofs("two_workers", 4, consistent, {overlapped / 4});

  // A lock covers each whole call, so two workers only take turns. What does save time is a whole sector in
  // one call, as bellperson makes it: the wires are scanned in parallel, and the queries but H uploaded once.
  const double batched = seconds([&] { consistent &= prove(key, assignment, SECTOR_PARTITIONS) == first; });
  report_proofs("batch", SECTOR_PARTITIONS, consistent, {batched / SECTOR_PARTITIONS});
  require(consistent, "the proofs are not consistent");
}

SRS& load_key(const char* path) {
  SRS* key;
  const double time = seconds([&] {
    key = new SRS(path);
    key->get_vk();  // Waits for the threads that read the points.
  });
  report("key_load", fmt(R"("h_points":%zu)", key->get_h_slice().size()), {time});
  return *key;
}

int main(int count, char** arguments) {
  run([&] {
    require(count == 3, "usage: supraseal PARAMS_FILE WITNESS_FOLDER");
    const Witness witness(arguments[2]);
    open_gpu();
    SRS& key = load_key(arguments[1]);
    const Partition partition(witness);
    require_fit(key, partition.assignment);
    time_proofs(key, partition.assignment);
  });
}
#endif
