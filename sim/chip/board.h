// What the benches of both kinds of port share: the chip, its clock, its memory and its watchdog.

#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <deque>
#include <random>
#include <string>
#include <vector>

#include "Vtop.h"
#include "chip.h"
#include "verilated.h"
#include "verilated_syms.h"

using Bytes = std::vector<uint8_t>;

struct Timing {
    uint64_t latency, jitter, stall_percent, patience;
};

struct Reply {
    uint64_t due;
    uint8_t data[PORT_BYTES];
};

struct Outcome {
    uint64_t cycles = 0, reads = 0, writes = 0, last_write = 0;
    uint32_t response = 0;
    std::string failure;
};

// A signal that no port shows, in the module at `path` below the chip.
class Probe {
public:
    Probe(VerilatedContext& context, const std::string& name, const std::string& path = "") {
        const VerilatedVar* variable = context.scopeFind(("TOP." CHIP_SCOPE + path).c_str())->varFind(name.c_str());
        data = static_cast<const char*>(variable->datap());
        size = variable->totalSize();
    }
    uint32_t value() const {
        if (size == 1) return uint8_t(*data);
        uint32_t result = 0;
        std::memcpy(&result, data, std::min(size, sizeof result));
        return result;
    }
    const char* data;
    size_t size;
};

struct Range {
    uint64_t start, stop;
    bool holds(uint64_t address) const { return start <= address && address < stop; }
};

// One run's memory, of which the chip may use the `segments`, which ascend. A harness adds what it records.
struct Run {
    Run(uint8_t* memory, std::vector<Range> segments) : memory(memory), segments(std::move(segments)) {}
    virtual ~Run() = default;
    // Called in each cycle. Returns whether the chip is getting on, apart from its use of memory.
    virtual bool record(bool reads, bool writes) = 0;
    // Called once a beat's bytes are in memory.
    virtual void wrote(uint64_t address, const uint8_t* strobes) {}

    uint8_t* memory;
    std::vector<Range> segments;
    Outcome outcome;
};

class Board {
public:
    Board(VerilatedContext& context, Timing timing, uint64_t seed) : chip(&context), timing(timing), random(seed) {}

protected:
    template <class Port> static uint8_t* bytes(Port& port) { return reinterpret_cast<uint8_t*>(&port); }

    template <class... Ports> static Bytes joined(Ports&... ports) {
        Bytes all;
        (all.insert(all.end(), bytes(ports), bytes(ports) + sizeof ports), ...);
        return all;
    }

    void reset() {
        chip.rst_n = 0;
        for (int cycle = 0; cycle < RESET_CYCLES; cycle++) {
            settle();
            tick();
        }
        chip.rst_n = 1;
    }

    void settle() {
        chip.clk = 0;
        chip.eval();
    }

    void tick() {
        chip.clk = 1;
        chip.eval();
    }

    bool accepts() { return random() % 100 >= timing.stall_percent; }

    uint64_t delay() { return timing.latency + random() % (timing.jitter + 1); }

    // `waiting` keeps what was offered and not taken in the cycle before.
    static void check_held(Run& run, Bytes& waiting, bool valid, bool ready, const Bytes& offered) {
        if (!waiting.empty() && (!valid || waiting != offered))
            run.outcome.failure = "a request changed before it was accepted";
        waiting = valid && !ready ? offered : Bytes();
    }

    // A wide beat may reach past a segment's end, where it must write nothing. Past the last, it reads zeros.
    static Reply read(Run& run, uint64_t address, uint64_t due) {
        Reply reply{due, {}};
        if (check_inside(run, address, address, PORT_BYTES))
            std::memcpy(reply.data, &run.memory[address], std::min<size_t>(PORT_BYTES, run.segments.back().stop - address));
        run.outcome.reads++;
        return reply;
    }

    static void write(Run& run, uint64_t address, const uint8_t* data, const uint8_t* strobes) {
        check_inside(run, address, address, PORT_BYTES);
        for (size_t at = PORT_BYTES; at--;)
            if (strobes[at / 8] >> at % 8 & 1 && check_inside(run, address, address + at, 1))
                run.memory[run.outcome.last_write = address + at] = data[at];
        run.outcome.writes++;
        run.wrote(address, strobes);
    }

    void record(Run& run, bool reads, bool writes) {
        quiet = run.record(reads, writes) || reads || writes ? 0 : quiet + 1;
        run.outcome.cycles++;
        if (quiet > timing.patience) run.outcome.failure = "the chip hung";
    }

    Vtop chip;
    Timing timing;

private:
    // Whether any of `size` bytes from `start`, which are of the beat at `address`, lies in a segment.
    static bool check_inside(Run& run, uint64_t address, uint64_t start, uint64_t size) {
        for (const Range& segment : run.segments)
            if (address % PORT_BYTES == 0 && start < segment.stop && segment.start < start + size) return true;
        run.outcome.failure = "the chip used the bad address " + std::to_string(address);
        return false;
    }

    std::mt19937_64 random;
    uint64_t quiet = 0;
};
