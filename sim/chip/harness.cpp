// Runs a chip on images, one after another with no reset between, against the benchmark's memory.
// usage: simulation LATENCY JITTER STALL_PERCENT SEED PATIENCE KEEP_ROWS IMAGE...
// For each IMAGE it writes IMAGE.out (memory afterwards), .cycles, .rows and .json.

#include <iterator>
#include <memory>

#include "bench.h"

int main(int count, char** arguments) {
    auto number = [&](int index) { return std::stoull(arguments[index]); };
    VerilatedContext context;
    context.randReset(2);
    context.randSeed(number(4) % 0x7FFFFFFF + 1);
    auto bench = std::make_unique<Bench>(context, Timing{number(1), number(2), number(3), number(5)}, number(4), number(6));
    bench->power_up();
    for (int index = 7; index < count; index++) {
        const std::string name = arguments[index];
        std::ifstream image(name, std::ios::binary);
        Run run{Bytes(std::istreambuf_iterator<char>(image), {}), std::ofstream(name + ".cycles", std::ios::binary),
                std::ofstream(name + ".rows", std::ios::binary), {}};
        bench->decode(run);
        const Outcome& outcome = run.outcome;
        std::ofstream(name + ".out", std::ios::binary)
            .write(reinterpret_cast<const char*>(run.memory.data()), run.memory.size());
        std::ofstream(name + ".json")
            << "{\"cycles\": " << outcome.cycles << ", \"reads\": " << outcome.reads << ", \"writes\": " << outcome.writes
            << ", \"last_write\": " << outcome.last_write << ", \"response\": " << outcome.response
            << ", \"failure\": \"" << outcome.failure << "\"}\n";
        if (!outcome.failure.empty()) break;
    }
}
