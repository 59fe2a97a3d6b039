// What the benches of both kinds of port share: the chip, its clock, its memory and the record of its cycles.

#pragma once

#include <cstdint>
#include <cstring>
#include <deque>
#include <fstream>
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

struct Cycle {
    uint32_t step;
    uint8_t wait, busy;
    bool reads, writes;
};

struct Outcome {
    uint64_t cycles = 0, reads = 0, writes = 0, last_write = 0;
    uint32_t response = 0;
    std::string failure;
};

// A signal that no port shows.
class Probe {
public:
    Probe(VerilatedContext& context, const char* name) {
        const VerilatedVar* variable = context.scopeFind("TOP." CHIP_SCOPE)->varFind(name);
        data = static_cast<const char*>(variable->datap());
        size = variable->totalSize();
    }
    uint32_t value() const {
        uint32_t result = 0;
        std::memcpy(&result, data, std::min(size, sizeof result));
        return result;
    }
    const char* data;
    size_t size;
};

// One run's memory, and where it is recorded.
struct Run {
    Bytes memory;
    std::ofstream cycles, rows;
    Outcome outcome;
};

class Board {
public:
    Board(VerilatedContext& context, Timing timing, uint64_t seed, bool keep_rows)
        : chip(&context), timing(timing), random(seed), keep_rows(keep_rows),
          step(context, "core_trace_step"), wait(context, "core_trace_wait"), busy(context, "core_busy"),
          finishes(context, "core_trace_finishes"), finished_step(context, "core_trace_finished_step"),
          row(context, "core_trace_row") {}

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

    // A wide beat may reach past the image's end, where it reads zeros and must write nothing.
    static Reply read(Run& run, uint64_t address, uint64_t due) {
        Reply reply{due, {}};
        if (const size_t size = inside(run, address)) std::memcpy(reply.data, &run.memory[address], size);
        run.outcome.reads++;
        return reply;
    }

    static void write(Run& run, uint64_t address, const uint8_t* data, const uint8_t* strobes) {
        const size_t size = inside(run, address);
        for (size_t at = PORT_BYTES; at--;) {
            if (!(strobes[at / 8] >> at % 8 & 1)) continue;
            if (at >= size) refuse(run, address);
            else run.memory[run.outcome.last_write = address + at] = data[at];
        }
        run.outcome.writes++;
    }

    void record(Run& run, bool reads, bool writes) {
        const Cycle entry{step.value(), uint8_t(wait.value()), uint8_t(busy.value()), reads, writes};
        run.cycles.write(reinterpret_cast<const char*>(&entry), sizeof entry);
        if (keep_rows && finishes.value()) {
            const uint32_t number = finished_step.value();
            run.rows.write(reinterpret_cast<const char*>(&number), sizeof number).write(row.data, ROW_BYTES);
        }
        run.outcome.cycles++;
        quiet = reads || writes ? 0 : quiet + 1;
        if (quiet > timing.patience) run.outcome.failure = "the chip hung";
    }

    Vtop chip;
    Timing timing;

private:
    static void refuse(Run& run, uint64_t address) {
        run.outcome.failure = "the chip used the bad address " + std::to_string(address);
    }

    static size_t inside(Run& run, uint64_t address) {
        if (address % PORT_BYTES == 0 && address < run.memory.size())
            return std::min<size_t>(PORT_BYTES, run.memory.size() - address);
        refuse(run, address);
        return 0;
    }

    std::mt19937_64 random;
    bool keep_rows;
    uint64_t quiet = 0;
    Probe step, wait, busy, finishes, finished_step, row;
};
