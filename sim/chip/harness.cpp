// Runs a chip on images, one after another with no reset between, against the benchmark's memory.
// usage: simulation LATENCY JITTER STALL_PERCENT SEED PATIENCE KEEP_ROWS IMAGE...
// For each IMAGE it writes IMAGE.out (memory afterwards), .cycles, .rows and .json.

#include <fstream>
#include <iterator>
#include <memory>

#include "bench.h"

struct Cycle {
    uint32_t step;
    uint8_t wait, busy;
    bool reads, writes;
};

class TracedRun : public Run {
public:
    TracedRun(VerilatedContext& context, Bytes& image, const std::string& name, bool keep_rows)
        : Run(image.data(), {{0, image.size()}}), cycles(name + ".cycles", std::ios::binary),
          rows(name + ".rows", std::ios::binary), keep_rows(keep_rows), step(context, "core_trace_step"),
          wait(context, "core_trace_wait"), busy(context, "core_busy"), finishes(context, "core_trace_finishes"),
          finished_step(context, "core_trace_finished_step"), row(context, "core_trace_row") {}

    bool record(bool reads, bool writes) override {
        const Cycle entry{step.value(), uint8_t(wait.value()), uint8_t(busy.value()), reads, writes};
        cycles.write(reinterpret_cast<const char*>(&entry), sizeof entry);
        if (keep_rows && finishes.value()) {
            const uint32_t number = finished_step.value();
            rows.write(reinterpret_cast<const char*>(&number), sizeof number).write(row.data, ROW_BYTES);
        }
        return false;
    }

private:
    std::ofstream cycles, rows;
    bool keep_rows;
    Probe step, wait, busy, finishes, finished_step, row;
};

int main(int count, char** arguments) {
    auto number = [&](int index) { return std::stoull(arguments[index]); };
    VerilatedContext context;
    context.randReset(2);
    context.randSeed(number(4) % 0x7FFFFFFF + 1);
    auto bench = std::make_unique<Bench>(context, Timing{number(1), number(2), number(3), number(5)}, number(4));
    bench->power_up();
    for (int index = 7; index < count; index++) {
        const std::string name = arguments[index];
        std::ifstream file(name, std::ios::binary);
        Bytes image(std::istreambuf_iterator<char>(file), {});
        TracedRun run(context, image, name, number(6));
        bench->decode(run);
        const Outcome& outcome = run.outcome;
        std::ofstream(name + ".out", std::ios::binary)
            .write(reinterpret_cast<const char*>(image.data()), image.size());
        std::ofstream(name + ".json")
            << "{\"cycles\": " << outcome.cycles << ", \"reads\": " << outcome.reads << ", \"writes\": " << outcome.writes
            << ", \"last_write\": " << outcome.last_write << ", \"response\": " << outcome.response
            << ", \"failure\": \"" << outcome.failure << "\"}\n";
        if (!outcome.failure.empty()) break;
    }
}
