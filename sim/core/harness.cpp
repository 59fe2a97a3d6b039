// Keeps a core powered, and runs a start command for each line of its input.
// usage: simulation LATENCY JITTER STALL_PERCENT SEED PATIENCE MEMORY_DESCRIPTOR
// A line is MOST_CYCLES KEEPS_TIMELINE CHECKSUMS SEGMENTS WATCHED. Each of the last two is a count, and then the start
// and stop of each range. The reply is a line of JSON for each watched write, and one for the outcome. After a watched
// write the clock stands still until a line has given WATCHED anew, so the host can change the memory in between.

#include <sys/mman.h>
#include <sys/stat.h>

#include <fstream>
#include <iostream>
#include <memory>
#include <optional>
#include <unordered_map>

#include "bench.h"
#include "engines.h"

constexpr int64_t NEVER = -1;

// As `TIMELINE` in simulation.py.
struct Command {
    int64_t engine, step, dispatched, valid = NEVER, taken = NEVER, finished = NEVER;
    int64_t activity[ACTIVITIES] = {}, reads = 0, writes = 0;
    uint64_t checksum = 0;
};

// As `scrambled` in differences.py.
uint64_t scrambled(uint64_t place, uint32_t word) {
    uint64_t bits = (place + 1) << 32 | word;
    for (int round = 0; round < 2; round++) bits = (bits ^ bits >> 31) * SCRAMBLER;
    return bits;
}

struct ScratchWrites {
    ScratchWrites(VerilatedContext& context, const std::string& port, const std::string& path)
        : valid(context, port + "_valid", path), ready(context, port + "_ready", path),
          address(context, port + "_address", path), strobes(context, port + "_strobes", path),
          data(context, port + "_data", path) {}

    void sample() {
        if (!valid.value() || !ready.value()) return;
        for (int lane = 0; lane < ROW; lane++)
            if (strobes.value() >> lane & 1)
                std::memcpy(&words[uint64_t(address.value()) * ROW + lane], data.data + 4 * lane, 4);
    }

    // Of the elements written since the last call.
    uint64_t checksum() {
        uint64_t sum = 0;
        for (const auto& [place, word] : words) sum += scrambled(place, word);
        words.clear();
        return sum;
    }

    Probe valid, ready, address, strobes, data;
    std::unordered_map<uint64_t, uint32_t> words;
};

struct Engine {
    Engine(VerilatedContext& context, int number, const std::string& start_port, const std::string& path)
        : number(number), valid(context, start_port + "_valid", path), ready(context, start_port + "_ready", path),
          finished(context, "finished", path), activity(context, "activity", path) {}

    int number;
    Probe valid, ready, finished, activity;
    std::optional<ScratchWrites> scratch;
    int64_t cycles[ACTIVITIES] = {};
    // An engine may finish a command before it takes it, so a command stays here until it has done both.
    std::deque<Command> open;
    size_t taken = 0, ended = 0;
};

std::vector<Range> read_ranges() {
    size_t count = 0;
    std::cin >> count;
    std::vector<Range> ranges(count);
    for (Range& range : ranges) std::cin >> range.start >> range.stop;
    return ranges;
}

class RecordedRun : public Run {
public:
    RecordedRun(VerilatedContext& context, uint8_t* memory, std::vector<Range> segments, std::vector<Range> watched,
                uint64_t most_cycles, bool keeps_timeline, bool checksums)
        : Run(memory, std::move(segments)), watched(std::move(watched)), most_cycles(most_cycles),
          step(context, "step", ".engines.control"), dispatched(context, "dispatched", ".engines.control") {
        if (keeps_timeline) timeline.open("timeline", std::ios::binary);
        for (const auto& each : ENGINES) {
            const std::string path = std::string(".engines.") + each.name;
            engines.emplace_back(context, each.number, each.start_port, path);
            if (checksums && each.scratch_port) engines.back().scratch.emplace(context, each.scratch_port, path);
        }
    }

    bool record(bool, bool) override {
        bool finishes = false, works = false;
        for (Engine& engine : engines) {
            works |= engine.activity.value() == WORKING;
            finishes |= follow(engine);
        }
        if (outcome.cycles >= most_cycles) outcome.failure = "the program had not ended";
        // One command may work for very long, but not for ever.
        since_finish = finishes ? 0 : since_finish + 1;
        return finishes || (works && since_finish < LONGEST_COMMAND);
    }

    void wrote(uint64_t address, const uint8_t* strobes) override {
        for (const Range& range : watched)
            for (uint64_t at = 0; at < PORT_BYTES; at++) {
                if (!(strobes[at / 8] >> at % 8 & 1) || !range.holds(address + at)) continue;
                std::cout << "[" << outcome.cycles << ", " << address + at << ", " << outcome.reads << ", "
                          << outcome.writes << "]" << std::endl;
                watched = read_ranges();
                return;
            }
    }

    void report() {
        std::cout << "{\"cycles\": " << outcome.cycles << ", \"reads\": " << outcome.reads
                  << ", \"writes\": " << outcome.writes << ", \"answer\": " << outcome.response << ", \"engines\": [";
        for (Engine& engine : engines) {
            const bool is_open = engine.ended < engine.open.size();
            if (is_open && outcome.failure.empty()) outcome.failure = "the chip answered with a command unfinished";
            std::cout << (&engine == &engines[0] ? "[" : ", [") << engine.number << ", "
                      << (is_open ? engine.open[engine.ended].step : NEVER);
            for (const int64_t cycles : engine.cycles) std::cout << ", " << cycles;
            std::cout << "]";
            for (const Command& command : engine.open) keep(command);
        }
        timeline.close();
        std::cout << "], \"step\": " << step.value() << ", \"failure\": \"" << outcome.failure << "\"}" << std::endl;
    }

private:
    // Returns whether a command finishes.
    bool follow(Engine& engine) {
        const int64_t now = outcome.cycles;
        engine.cycles[engine.activity.value()]++;
        if (dispatched.value() >> engine.number & 1) engine.open.push_back({engine.number, step.value(), now});
        if (engine.scratch) engine.scratch->sample();
        const bool is_valid = engine.valid.value(), finishes = engine.finished.value();
        if ((is_valid && engine.taken == engine.open.size()) || (finishes && engine.ended == engine.open.size())) {
            outcome.failure = "an engine has a command that was never dispatched";
            return false;
        }
        if (is_valid) {
            Command& command = engine.open[engine.taken];
            if (command.valid == NEVER) command.valid = now;
            if (engine.ready.value()) command.taken = now, engine.taken++;
        }
        if (finishes) {
            Command& command = engine.open[engine.ended++];
            command.finished = now, command.reads = outcome.reads, command.writes = outcome.writes;
            std::copy_n(engine.cycles, ACTIVITIES, command.activity);
            if (engine.scratch) command.checksum = engine.scratch->checksum();
        }
        for (; engine.taken && engine.ended; engine.taken--, engine.ended--) {
            keep(engine.open.front());
            engine.open.pop_front();
        }
        return finishes;
    }

    void keep(const Command& command) {
        if (timeline.is_open()) timeline.write(reinterpret_cast<const char*>(&command), sizeof command);
    }

    std::vector<Range> watched;
    uint64_t most_cycles, since_finish = 0;
    Probe step, dispatched;
    std::vector<Engine> engines;
    std::ofstream timeline;
};

int main(int, char** arguments) {
    auto number = [&](int index) { return std::stoull(arguments[index]); };
    struct stat file;
    void* memory = MAP_FAILED;
    if (fstat(number(6), &file) == 0)
        memory = mmap(nullptr, file.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, number(6), 0);
    if (memory == MAP_FAILED) return std::perror("error: cannot map the image"), 1;
    VerilatedContext context;
    context.randReset(2);
    context.randSeed(number(4) % 0x7FFFFFFF + 1);
    auto bench = std::make_unique<Bench>(context, Timing{number(1), number(2), number(3), number(5)}, number(4));
    bench->power_up();
    uint64_t most_cycles;
    for (bool keeps_timeline, checksums; std::cin >> most_cycles >> keeps_timeline >> checksums;) {
        const std::vector<Range> segments = read_ranges(), watched = read_ranges();
        RecordedRun run(context, static_cast<uint8_t*>(memory), segments, watched, most_cycles, keeps_timeline, checksums);
        bench->decode(run);
        run.report();
        if (!run.outcome.failure.empty()) break;
    }
}
