// Trains two SAGE layers for one epoch on a generated graph whose features lie in a file.
//
//   weft_large_epoch [SCALE [FOLDER]]
//
// At scale 1, the default, there are 10 million nodes, 100 million edges and 5.12 GB of features. Every tenth node is a
// seed. The file is written to FOLDER, by default the system's temporary one, and removed as soon as it is mapped.
#include <unistd.h>
#include <weft/weft.hpp>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <functional>
#include <iomanip>
#include <iostream>
#include <string>
#include <thread>

using namespace weft;

namespace {

constexpr Index full_nodes = 10'000'000, edges_per_node = 10, width = 128, classes = 8, nodes_per_seed = 10;
constexpr Index piece = 1 << 16;  // the rows that are generated at a time
const Device cpu = Device::cpu();

// Linux keeps no peak of RssAnon, so a thread looks at it every 10 ms.
class AnonymousMemoryWatch {
 public:
  ~AnonymousMemoryWatch() {
    done_ = true;
    thread_.join();
  }
  double peak_bytes() const { return std::max(peak_.load(), bytes_now()); }

 private:
  static double bytes_now() {
    std::ifstream status("/proc/self/status");
    double kibibytes = 0;
    for (std::string word; status >> word;) {
      if (word == "RssAnon:") status >> kibibytes;
    }
    return kibibytes * 1024;
  }

  std::atomic<bool> done_ = false;
  std::atomic<double> peak_ = 0;
  std::thread thread_{[this] {
    for (; !done_; std::this_thread::sleep_for(std::chrono::milliseconds(10))) peak_ = peak_bytes();
  }};
};

// An int32 vector, made a piece at a time so that no wider copy of it ever exists. A Graph shares such ids.
GpuArray in_pieces(Index count, const std::function<GpuArray(Index size)>& make) {
  return make_array({count}, DType::int32, cpu, [&](void* all) {
    for (Index first = 0; first < count; first += piece) {
      const GpuArray part = make(std::min(piece, count - first)).to(DType::int32);
      std::copy_n(data_of<std::int32_t>(part), part.size(), static_cast<std::int32_t*>(all) + first);
    }
  });
}

// Sources are uniform. A target is floor(u * u * nodes) for uniform u, which makes hubs.
Graph generate_graph(Index nodes) {
  const auto uniform = [&](Index size) { return randint(0, nodes, {size}, cpu); };
  const auto skewed = [&](Index size) {
    const GpuArray u = rand({size}, DType::float64, cpu);
    return u * u * nodes;
  };
  return {nodes, in_pieces(nodes * edges_per_node, uniform), in_pieces(nodes * edges_per_node, skewed)};
}

std::string npy_header(Index rows) {
  constexpr std::size_t length = 118;  // of the text, which brings the header to 128 bytes
  std::string text = "{'descr': '<f4', 'fortran_order': False, 'shape': (" + std::to_string(rows) + ", " +
                     std::to_string(width) + ")}";
  text.resize(length - 1, ' ');
  return std::string{'\x93', 'N', 'U', 'M', 'P', 'Y', 1, 0, length, 0} + text + '\n';
}

// A node's label is the place of the largest of its first few features.
FeatureStore generate_features(Index nodes, const std::filesystem::path& folder) {
  const struct Temporary {
    std::filesystem::path path;
    ~Temporary() { unlink(path.c_str()); }
  } temporary{folder / ("weft_large_epoch_" + std::to_string(getpid()) + ".npy")};

  std::ofstream file(temporary.path, std::ios::binary);
  file << npy_header(nodes);
  const GpuArray labels = in_pieces(nodes, [&](Index size) {
    const GpuArray x = randn({size, width}, DType::float32, cpu);
    file.write(reinterpret_cast<const char*>(data_of<float>(x)), x.size() * Index{sizeof(float)});
    if (!file.flush()) throw IoError("cannot write " + temporary.path.string());
    return argmax(slice(x, 1, 0, classes), 1);
  });
  FeatureStore store;
  store.add_file(FeatureKey::node("x"), temporary.path);
  store.add(FeatureKey::node("y"), labels);
  return store;
}

using Clock = std::chrono::steady_clock;

// Prints the seconds since `start`, and moves that to now.
void report_time(const char* what, Clock::time_point& start) {
  synchronize();
  std::cout << what << ": " << std::chrono::duration<double>(Clock::now() - start).count() << " s" << std::endl;
  start = Clock::now();
}

}  // namespace

int main(int argc, char** argv) try {
  const double scale = argc > 1 ? std::stod(argv[1]) : 1;
  if (!(scale >= 1e-6 && scale <= 20)) throw ValueError("the scale must be from 0.000001 to 20");
  const Index nodes = std::llround(scale * full_nodes);
  std::cout << std::fixed << std::setprecision(2) << nodes << " nodes, " << nodes * edges_per_node << " edges, "
            << static_cast<double>(nodes * width * sizeof(float)) / 1e9 << " GB of features, on "
            << device_name(default_device()) << std::endl;

  const AnonymousMemoryWatch memory;
  seed(0);
  Clock::time_point start = Clock::now();
  const FeatureStore store = generate_features(nodes, argc > 2 ? argv[2] : std::filesystem::temp_directory_path());
  const Graph graph = generate_graph(nodes);
  report_time("generating", start);

  const GpuArray seeds = arange(nodes / nodes_per_seed, DType::int64, cpu) * nodes_per_seed;
  NeighborLoader loader(graph, seeds, store,
                        {.fanouts = {10, 10}, .shuffle = true, .node_features = {"x"}, .seed_features = {"y"}});
  report_time("building the loader", start);

  const nn::Chain model(nn::SAGEConv(width, 64), relu, nn::SAGEConv(64, classes));
  nn::Adam adam(model.parameters(), {.lr = 0.01});
  Arrays losses;
  for (const MiniBatch& batch : loader) {
    Tape tape;
    losses.push_back(nn::cross_entropy(model(batch.blocks, batch.node_features.at("x")), batch.seed_features.at("y")));
    adam.step(tape.gradients(losses.back()));
  }
  report_time("epoch", start);
  std::cout << "batches: " << losses.size() << "\nfirst loss: " << losses.front().item<double>()
            << "\nlast loss: " << losses.back().item<double>() << "\npeak RssAnon: " << memory.peak_bytes() / 1e9
            << " GB\n";
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
